from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.join import members
from torchlint.domain.values import Cell, Const, Container, Scope, Value, kind_of, pairs
from torchlint.facts.absence import called_name
from torchlint.facts.control import always_with
from torchlint.facts.order import during, held_by, rounds_around, span_of
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, wrap
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.checkpoints import STATE_DICT
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.rules.finding import Finding
from torchlint.rules.loop.metrics import operands_of, orderings_in, without_margin
from torchlint.rules.loop.updates import function_of
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


@rule(
    "TL333",
    "best-weights-not-copied",
    Severity.WARNING,
    on=ASSIGN,
    remedy="keep `copy.deepcopy(model.state_dict())`, or save it to a file at once",
    symptom=shows("snapshot_changes"),
)
def best_weights_not_copied(keeping: Event, trace: Trace) -> Iterator[Finding]:
    """The best model so far is kept by reference, so it goes on changing.

    A `state_dict()` shares its tensors with the model, and so does its `.copy()`. What is restored
    at the end is the last model, and not the best.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    best_loss = float("inf")
    for epoch in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        loss.backward()
        optimizer.step()
        if loss.item() < best_loss:
            best_loss, best_weights = loss.item(), model.state_dict()
    model.load_state_dict(best_weights)
    ```

    ## Good
    ```python
    import copy

    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    best_loss = float("inf")
    for epoch in range(100):
        optimizer.zero_grad()
        loss = model(torch.randn(8, 4)).pow(2).mean()
        loss.backward()
        optimizer.step()
        if loss.item() < best_loss:
            best_loss, best_weights = loss.item(), copy.deepcopy(model.state_dict())
    model.load_state_dict(best_weights)
    ```
    """
    value = keeping["value"]
    if not keeping.guard or not isinstance(value, Cell):
        return
    taken = _state_dict_in(value) or _rewrapped(trace, value, keeping)
    model = taken.receiver if taken else value
    if not (taken or is_module(value)):
        return
    if not _is_trained_on(trace, keeping, model, taken) or not _is_under_a_record(trace, keeping):
        return
    if not _is_used_later(trace, keeping) or _is_replaced_at_once(trace, keeping):
        return
    written = _assigned_expression(trace, keeping)
    if written is None or not (taken or isinstance(written, (ir.Name, ir.Attribute))):
        return
    shares = "shares its tensors with the model" if taken else f"is `{written.text}` itself"
    message = f"`{keeping.node.text}` {shares}, so it changes as training goes on"
    remedy = None if taken else f"keep `copy.deepcopy({written.text})`"
    yield Finding(written, message, keeping, fix=_fix(trace, written), remedy=remedy)


def _state_dict_in(value: Value) -> Event | None:
    """The `state_dict()` that a value is, holds, or is a shallow copy of."""
    if isinstance(value, Container) and value.kind == "dict":
        held = (origin(each) for _, each in pairs(value))
        return next((each for each in held if each and each.name == "state_dict"), None)
    made = origin(value)
    if made and called_name(made) in ("copy", "dict", "OrderedDict"):
        callee = made.args.get("callee")
        source = next(iter(operands_of(made)), getattr(callee, "receiver", None))
        made = origin(source) if source else None
    return made if made and made.name == "state_dict" else None


def _rewrapped(trace: Trace, value: Value, keeping: Event) -> Event | None:
    """The `state_dict()` whose very tensors a `dict(...)` or a comprehension has collected."""
    node = value.node if isinstance(value, Container) and value.kind == "dict" else None
    if isinstance(node, ir.Comprehension) and isinstance(node.element, ir.Pair):
        is_shallow = (
            node.element.value.text.removesuffix(".detach()").removesuffix(".data").isidentifier()
        )
    else:
        is_shallow = isinstance(node, ir.Call) and node.callee.text.endswith(("dict", "Dict"))
    if node is None or not is_shallow:
        return None
    taken = during(trace.find(STATE_DICT, "?.state_dict"), keeping.region.start, keeping.index)
    return next((each for each in taken if node.contains(each.node)), None)


def _is_under_a_record(trace: Trace, keeping: Event) -> bool:
    """Whether it runs only when a score beats a variable that is then replaced."""
    compared = [
        without_margin(each)
        for pair in orderings_in(keeping)
        if not all(kind_of(each) == "int" for each in pair)
        for each in pair
    ]
    scope = next((each for each, _ in rounds_around(keeping)), keeping.region.entry)
    return bool(compared) and any(
        member is value
        for each in held_by(trace.find(ASSIGN), scope)
        if not isinstance(each["value"], Const)
        for member in (each["previous"], *members(each["previous"]))
        for value in compared
    )


def _is_trained_on(trace: Trace, keeping: Event, model: Value, taken: Event | None) -> bool:
    """Whether this same model is trained further: a search makes a new one in each pass."""
    rounds = rounds_around(keeping)
    if not rounds:  # a method of an early stopper, whose caller has the loop
        is_method = keeping.region.entry.node is not trace.module
        return bool(taken) and is_method and not isinstance(keeping["owner"], Scope)
    loop = next((each for r, each in rounds if held_by(trace.find(BACKWARD), r)), None)
    if loop is None:
        return False
    start = span_of(loop)[0]
    named = trace.assignments(model)
    return not named or named[0].index < start or named[0].node is keeping.node


def _is_used_later(trace: Trace, keeping: Event) -> bool:
    """Whether it outlives its pass, and is not just written to a file."""
    target, rounds = keeping.node, rounds_around(keeping)
    if not isinstance(target, ir.Name) or not rounds:
        return not _is_saved(trace, keeping)
    caller = function_of(keeping)
    code = caller.function.node if caller.function else trace.module
    loops = [loop.node for _, loop in rounds if code.contains(loop.node)]
    trains = (loop.node for each, loop in rounds if held_by(trace.find(BACKWARD), each))
    end = next((each.end for each in trains if each in loops), code.end)
    if isinstance(code, ir.Function) and target.name in trace.module.rebound_globals:
        return not _is_saved(trace, keeping)
    later = [each for each in ir.walk(code) if each.start > end]
    deleted = set(ir.walk(*(each for each in later if isinstance(each, ir.Delete))))
    return any(
        isinstance(each, ir.Name) and each.name == target.name and each not in deleted
        for each in later
    ) and not _is_reassigned(trace, keeping, end)


def _is_replaced_at_once(trace: Trace, keeping: Event) -> bool:
    """Whether a later line of the same pass gives the name something else, such as a copy."""
    return any(
        each["name"] == keeping["name"]
        and each["owner"] is keeping["owner"]
        and each.node is not keeping.node
        and always_with(keeping, each)
        for each in during(trace.find(ASSIGN), keeping.stop, keeping.region.stop)
    )


def _is_reassigned(trace: Trace, keeping: Event, offset: int) -> bool:
    return any(
        each["name"] == keeping["name"]
        and each["owner"] is keeping["owner"]
        and each.node.start > offset
        for each in during(trace.find(ASSIGN), keeping.index, keeping.region.entry.stop)
    )


def _is_saved(trace: Trace, keeping: Event) -> bool:
    saves = during(trace.find("torch.save"), keeping.index, function_of(keeping).stop)
    return any(
        keeping.node.text in each.node.text and each.guard == keeping.guard for each in saves
    )


def _assigned_expression(trace: Trace, keeping: Event) -> ir.Node | None:
    caller = function_of(keeping)
    match ancestors(caller.function.node if caller.function else trace.module, keeping.node):
        case [ir.Assign(value=value), *_]:
            return value
        case [ir.Display(items=targets), ir.Assign(value=ir.Display(items=values)), *_]:
            return values[targets.index(keeping.node)] if len(values) == len(targets) else None
    return None


def _fix(trace: Trace, written: ir.Node) -> Fix | None:
    is_local = written.source is trace.module.source
    spelling = spell(trace.module, written, "copy.deepcopy") if is_local else None
    if spelling is None:
        return None
    edits = wrap(written, f"{spelling.text}(", ")")
    return make_fix("keep a deep copy", spelling.edits, edits, safe=False)
