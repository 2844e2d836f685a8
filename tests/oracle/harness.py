"""Hold what the model claims about a whole program against a run of it on real torch.

The model and the run may each pass a place many times. Each real value must be allowed by one of
the model's values there.
"""

import ast
from collections import Counter
from typing import NamedTuple

from tests.oracle.claims import OneOf, claims_about, contradiction
from tests.oracle.running import run

FIRST_VISITS = 8  # of a place are all judged, and then those whose number is a power of two
_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef)


class Verdict(NamedTuple):
    contradictions: list[str]  # the values come first, in the order of the run
    judged: int  # how many real values met a claim
    error: BaseException | None  # what ended the program early


def judge(path, text, claims=None):
    claims = claims or claims_about(path, text)
    visits, judged, wrong, failures = Counter(), Counter(), {}, []

    def on_value(place, name, value):
        claimed = claims.values.get(place)
        visits[place] += 1
        if not claimed or claimed[0] is None or place in wrong or not _is_sampled(visits[place]):
            return
        judged[place] += 1
        try:
            if how := contradiction(OneOf(claimed), value):
                wrong[place] = f"line {place[0]}: `{name}` is {how}"
        except Exception as failure:  # the program must not get to handle it
            failures.append(failure)

    real = run(path, text, on_value)
    if failures:
        raise failures[0]
    tree = ast.parse(text)
    found = [*wrong.values(), *_unreached(tree, claims, real), *_false_faults(tree, claims, real)]
    return Verdict(found, judged.total(), real.error)


def _is_sampled(visit):
    return visit <= FIRST_VISITS or visit.bit_count() == 1


def _statements(node):
    """Those of one scope, each with the lines of its own that are not in a nested block."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            body = getattr(child, "body", None) or getattr(child, "cases", None)
            inner = getattr(body[0], "pattern", body[0]).lineno if body else child.end_lineno + 1
            yield child, range(child.lineno, max(inner, child.lineno + 1))
        if not isinstance(child, (*_SCOPES, ast.expr)):
            yield from _statements(child)


def _evaluates(statement):
    """Whether the observer hears of the statement when the model reaches it."""
    match statement:
        case ast.Return(value=None) | ast.AnnAssign(value=None):
            return False
        case ast.If() | ast.While() | ast.Assert() | ast.For() | ast.With() | ast.Match():
            return True
    return hasattr(statement, "value")


def _unreached(tree, claims, real):
    """Of a function that the model never entered, it claims nothing."""
    for scope in (each for each in ast.walk(tree) if isinstance(each, _SCOPES)):
        own = {each.lineno: lines for each, lines in _statements(scope) if _evaluates(each)}
        missed = [line for line, lines in own.items() if claims.reached.isdisjoint(lines)]
        if scope is tree or len(missed) < len(own):
            yield from (
                f"line {n}: it ran, and is held unreachable" for n in missed if real.started[n]
            )


def _false_faults(tree, claims, real):
    """After a run that ended early, the fault may lie in a visit that was still to come."""
    scopes = (each for each in ast.walk(tree) if isinstance(each, _SCOPES) and not real.error)
    for statement, lines in (each for scope in scopes for each in _statements(scope)):
        if real.started[statement.lineno] and real.raised.isdisjoint(lines):
            kinds = (claims.faults[line] for line in lines if line in claims.faults)
            yield from (f"line {lines[0]}: it ran cleanly, against {kind!r}" for kind in kinds)
