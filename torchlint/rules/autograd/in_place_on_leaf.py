import textwrap
from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.graph import carries_graph, sources
from torchlint.facts.provenance import origin
from torchlint.facts.trace import MUTATION, Trace
from torchlint.fixes.build import indent_of, make_fix, replace
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.autograd import READ_GRAD
from torchlint.libraries.pytorch.results import IN_PLACE_ON_LEAF
from torchlint.rules.autograd.statements import dedented, out_of_place
from torchlint.rules.autograd.wording import subject, subject_node
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.ancestry import statement_of

_NEW_TENSOR = "make a new tensor, as in `x = x + y`, or change a `clone()` of it"


@rule(
    "TL220",
    "in-place-on-leaf",
    Severity.ERROR,
    on=MUTATION,
    remedy="update it inside `with torch.no_grad():`",
    symptom=raises("leaf Variable that requires grad", "graph"),
)
def in_place_on_leaf(event: Event, trace: Trace) -> Iterator[Finding]:
    """A leaf that requires grad is changed in place while autograd is on.

    Autograd would lose the value that the gradient belongs to, so torch refuses. Hand-written
    updates and initialisers belong inside `torch.no_grad()`.

    ## Bad
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    weight.pow(2).sum().backward()
    weight -= 0.1 * weight.grad
    ```

    ## Good
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    weight.pow(2).sum().backward()
    with torch.no_grad():
        weight -= 0.1 * weight.grad
    ```
    """
    target = event.mutates
    if target is None or not event.grad_enabled:
        return
    is_refused = event.fault is not None and event.fault.kind == IN_PLACE_ON_LEAF
    may_train = target.is_parameter and target.requires_grad is None and not event.fault
    if is_refused or (may_train and _applies_gradient(event)):
        kind = "a leaf" if target.is_leaf else "a view of a leaf"
        message = f"{subject(event, 'this')} is {kind} that requires grad, and is changed in place"
        if _is_update(event, target):
            yield Finding(event.node, message, event, fix=_without_grad(event, trace))
        else:
            fix = make_fix("make a new tensor", out_of_place(event), safe=False)
            yield Finding(event.node, message, event, fix=fix, remedy=_NEW_TENSOR)


def _applies_gradient(event: Event) -> bool:
    return any(
        (made := origin(each)) and made.op == READ_GRAD for each in sources(event.inputs[1:])
    )


def _is_update(event: Event, target: Tensor) -> bool:
    """It sets or trains a weight, and is no step of a computation that needs its graph."""
    is_constant = not any(map(carries_graph, event.inputs[1:]))
    return _applies_gradient(event) or ((target.base or target).is_parameter and is_constant)


def _without_grad(event: Event, trace: Trace) -> Fix | None:
    found = statement_of(trace.module, event.node)
    spelling = spell(trace.module, event.node, "torch.no_grad") if found else None
    if not found or not spelling or not (text := dedented(statement := found[0])):
        return None
    is_all = event.node in (statement, *getattr(statement, "targets", ()))
    if not is_all and not (isinstance(statement, ir.Expression) and statement.value is event.node):
        return None  # the rest of the statement may need its graph
    indent = indent_of(statement) or ""
    body = textwrap.indent(text, indent + ("\t" if "\t" in indent else "    "))
    edits = replace(statement, f"with {spelling.text}():\n{body}")
    is_alone = not event.node.source.text[statement.end :].lstrip(" \t").startswith(";")
    title = "do it under `torch.no_grad()`"
    return (
        make_fix(title, edits, spelling.edits, safe=_is_proven(event, trace)) if is_alone else None
    )


def _is_proven(event: Event, trace: Trace) -> bool:
    """For another caller it may be no leaf, or be frozen and take in something that is trained."""
    is_constant = all(carries_graph(each) is False for each in event.inputs[1:])
    is_refused = event.fault is not None and is_same_for_all(trace, event, subject_node(event))
    operands = [node for _, node in event.passed.positional[1:]] if event.passed else []
    is_closed = is_constant and all(is_same_for_all(trace, event, each) for each in operands)
    return is_refused and (_applies_gradient(event) or is_closed or not event.inputs[1:])
