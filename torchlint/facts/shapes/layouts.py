"""Which dimension code takes for the sequence, and how tensors lie in memory."""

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


def is_written_through(view: ir.Node, trace: Trace, *, follows: bool = True) -> bool:
    """The run ends its knowledge at the fault, so this reads the code."""
    for parent in ancestors(trace.module, view):
        match parent:
            case ir.Attribute(name=name) if name.endswith("_"):
                return True
            case ir.Argument(keyword=keyword):
                call = ancestors(trace.module, parent)[0]
                is_first = isinstance(call, ir.Call) and call.arguments[0] is parent
                callee = names_in(trace.module).called(call) or ""
                return keyword == "out" or (is_first and callee.endswith("_"))
            case ir.Return() if follows:
                calls = (
                    e.node for e in trace.regions if e.function and e.function.node.contains(view)
                )
                return any(is_written_through(each, trace, follows=False) for each in calls)
            case ir.AugmentedAssign(target=target):
                return target is view
            case ir.Assign(targets=targets) if view in targets:
                return True
            case ir.Assign(targets=[ir.Name() as variable]) if follows:
                reads = (e for e in readers_of(trace.module, variable) if e.start > parent.end)
                return any(is_written_through(each, trace, follows=False) for each in reads)
            case ir.Subscript(value=whole) if whole is view:
                view = parent
            case _:
                return False
    return False


def cause_of_disorder(value: Value) -> Event | None:
    """The first of the operations whose results were out of order."""
    cause = None
    while (like := presumed(value)) and like.order and like.origin:
        cause = like.origin
        earlier = (each for each in cause.inputs if (was := presumed(each)) and was.order)
        value = next(earlier, NONE)
    return cause or origin(value)  # an expansion leaves no order
