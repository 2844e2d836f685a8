"""Settings that do not suit what they are given to."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain.events import BAD_ARGUMENTS, Event
from torchlint.domain.library import LIBRARY
from torchlint.domain.signature import signature
from torchlint.domain.values import Const, Value, as_text, by_default, items_of, number_kind
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.versions.keywords import refused_keywords
from torchlint.libraries.summaries import is_summary
from torchlint.syntax import ir

_NO_TEXT = re.compile(r"[-+]?\d[\d_]*(\.\d*)?[eE][-+]?\d+|None|\([-+\d.eE, ]*\)")
_ARITHMETIC = tuple(f"operator.{each}" for each in "sub truediv pow lt le gt ge mul add".split())
_NUMERIC = frozenset({"lr", "max_lr", "base_lr", "max_norm", "gamma"})  # with no default to show it


class Misread(NamedTuple):
    event: Event
    use: str
    name: str
    value: Const


def _misread(trace: Trace, value: Value) -> tuple[str, Const] | None:
    """The name of a setting that YAML has read as text, although it looks like something else."""
    known = by_default(value) if isinstance(value, Const) or value.assumes else None
    if not known or not _NO_TEXT.fullmatch(as_text(known) or ""):
        return None
    places = trace.premises.settings.items()
    name = next((each.subject for each, (_, node) in places if _is_at(node, known.node)), None)
    return (name, known) if name else None


def _is_at(node: ir.Node, other: ir.Node | None) -> bool:
    """A file that two loaders read is parsed twice."""
    return other is not None and (node.source.path, node.start) == (other.source.path, other.start)


def misread_settings(trace: Trace) -> Iterator[Misread]:
    if not trace.premises.settings:
        return
    for event in (each for each in trace.below("torch.") if not each.speculative):
        for parameter in (each for each in event.given if each in event.args):
            given = event[parameter]
            parts = items.values if (items := items_of(given)) else (given,)
            found = next(filter(None, (_misread(trace, each) for each in parts)), None)
            if found and _takes_numbers(event, parameter):
                yield Misread(event, f"`{parameter}` of `{event.name}`", *found)
    for event in (each for each in trace.find(*_ARITHMETIC) if not each.speculative):
        left, right = event["left"], event["right"]
        for given, other in ((left, right), (right, left)):
            is_repeated = event.name == "mul" and number_kind(other) != "float"
            if number_kind(other) and not is_repeated and (found := _misread(trace, given)):
                yield Misread(event, "this operation", *found)


def _takes_numbers(event: Event, parameter: str) -> bool:
    row = LIBRARY.rows.get(f"{event.op}.__init__") or LIBRARY.rows.get(event.op)
    default = signature(row.signature).defaults.get(parameter) if row else None
    is_numeric = default is not None and bool(number_kind(default) or items_of(default))
    return is_numeric or parameter in _NUMERIC


class Misfit(NamedTuple):
    """A call that settings make, and that lacks a `parameter` or has one too many."""

    event: Event
    callee: str
    parameter: str
    is_missing: bool


def misfits(trace: Trace) -> Iterator[Misfit]:
    for event in trace.find(BAD_ARGUMENTS):
        facts = event.fault.facts if event.fault and not event.speculative else {}
        if facts.get("parameter") and _is_from_settings(trace, event):
            yield Misfit(event, facts["callee"], facts["parameter"], facts["is_missing"])
    for event in trace.below("torch.") if trace.premises.settings else ():
        row = LIBRARY.rows.get(f"{event.op}.__init__")
        is_set_up = event.node.source not in trace.files and not is_summary(event.node.source)
        if row and is_set_up and event.passed and not event.speculative:
            form = signature(row.signature)
            required = [
                e for e in form.positional if e not in form.optional and e not in event.given
            ]
            if required and not event.passed.open:
                yield Misfit(event, event.name, required[0], is_missing=True)
            for name in refused_keywords(
                event.op, list(event.passed.keywords), trace.torch_version
            ):
                yield Misfit(event, event.name, name, is_missing=False)


def _is_from_settings(trace: Trace, event: Event) -> bool:
    if event.node.source not in trace.files:
        return not is_summary(event.node.source)
    given = event.passed.keywords.values() if event.passed else ()
    written = (by_default(each.value) for each in given if each.node is None)
    return any(each and each.node and each.node.source not in trace.files for each in written)
