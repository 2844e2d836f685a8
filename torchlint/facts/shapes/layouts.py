"""Which dimension code takes for the sequence, and how tensors lie in memory."""

from collections.abc import Iterable, Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE, TRUE, Const, Items, Value
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.facts.variables import readers_of
from torchlint.libraries.pytorch.nn.recurrent import RECURRENT
from torchlint.libraries.stdlib.containers import is_slice
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

_LAST, _FIRST, _SECOND = Const(-1), Const(0), Const(1)
_VIEWS = (
    "view",
    "view_as",
    "detach",
    "t",
    "transpose",
    "permute",
    "squeeze",
    "unsqueeze",
    "narrow",
)
_KEEPS_LAYOUT = ("dropout", "relu", "tanh", "layer_norm", "contiguous", "linear")


def sequence_producer(value: Value) -> Event | None:
    """The layer whose output sequence this is. Its state has one layout, whatever the flag."""
    made = origin(value)
    while made and made.name in _KEEPS_LAYOUT:
        value = made.receiver
        made = origin(value)
    if made and isinstance(made.result, Items):
        return made if identity(made.result.values[0]) is identity(value) else None
    return made


def takes_other_layout(use: Event, run: Event) -> bool:
    """Whether it picks the last step, or averages, along what the layer holds to be the batch."""
    is_batch_first = run["batch_first"] == TRUE
    if use.name == "mean":
        return not is_batch_first and use.args.get("dim") == _SECOND
    index = use["index"]
    parts = index.values if isinstance(index, Items) and not is_slice(index) else (index,)
    if is_batch_first:
        return run.op in RECURRENT and parts[0] == _LAST and all(map(_is_whole, parts[1:]))
    ends = (_LAST,) if run.op in RECURRENT else (_LAST, _FIRST)
    return len(parts) > 1 and _is_whole(parts[0]) and parts[1] in ends


def _is_whole(index: Value) -> bool:
    return isinstance(index, Items) and is_slice(index) and set(index.values) == {NONE}


def is_written_through(view: ir.Node, trace: Trace) -> bool:
    """The run ends its knowledge at the fault, so this reads the code."""
    pending, seen = [view], {view}
    for each in pending:
        if _is_written(trace.module, each):
            return True
        pending += (aliases := [e for e in _aliases_of(each, trace) if e not in seen])
        seen.update(aliases)
    return False


def _is_written(module: ir.Module, node: ir.Node) -> bool:
    match ancestors(module, node):
        case [ir.Attribute(name=name), *_]:
            return name.endswith("_")
        case [ir.Argument(keyword=keyword) as given, ir.Call() as call, *_]:
            callee = names_in(module).called(call) or ""
            return keyword == "out" or (call.arguments[0] is given and callee.endswith("_"))
        case [ir.AugmentedAssign(target=target), *_]:
            return target is node
        case [ir.Assign(targets=targets), *_]:
            return node in targets and isinstance(node, ir.Subscript)
    return False


def _aliases_of(node: ir.Node, trace: Trace) -> Iterable[ir.Node]:
    """The expressions in the file that get its memory from this one."""
    module = trace.module
    match ancestors(module, node):
        case [ir.Subscript(value=whole) as part, *_] if whole is node:
            return [part]
        case [ir.Attribute(name=name), ir.Call() as call, *_] if name in _VIEWS:
            return [call]
        case [ir.Attribute(name="data" | "T") as part, *_]:
            return [part]
        case [ir.Assign(targets=[ir.Name() as variable]) as statement, *_] if node is not variable:
            return (each for each in readers_of(module, variable) if each.start > statement.end)
        case [ir.Assign(targets=[ir.Attribute() as held]), *_] if node is not held:
            alike = (each for each in ir.walk(module) if isinstance(each, ir.Attribute))
            return (each for each in alike if each.name == held.name)
        case [ir.Return(), *_]:
            return (e.node for e in trace.regions if e.function and e.function.node.contains(node))
        case [ir.Argument() as given, ir.Call() as call, *_]:
            return _read_as_parameter(given, call, trace)
    return ()


def _read_as_parameter(given: ir.Argument, call: ir.Call, trace: Trace) -> Iterator[ir.Node]:
    for each in {e.function for e in trace.regions if e.node is call and e.function}:
        names = [parameter.name for parameter in each.node.parameters][bool(each.owner) :]
        name = given.keyword or next(iter(names[call.arguments.index(given) :]), None)
        if each.node.source is call.source:
            yield from (e for e in ir.walk(each.node) if isinstance(e, ir.Name) and e.name == name)


def cause_of_disorder(value: Value) -> Event | None:
    """The first of the operations whose results were out of order."""
    cause = None
    while (like := presumed(value)) and like.order and like.origin:
        cause = like.origin
        earlier = (each for each in cause.inputs if (was := presumed(each)) and was.order)
        value = next(earlier, NONE)
    return cause or origin(value)  # an expansion leaves no order
