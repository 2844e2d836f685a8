"""Fixes that reshape or cast an operand."""

from torchlint.domain.events import Event
from torchlint.domain.shapes import Shape
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import NONE, Api, Value
from torchlint.facts.caller_inputs import (
    always_fails,
    is_known_tensor,
    keeps_dtype,
    keeps_type,
    rests_on_caller,
    runs_at,
)
from torchlint.facts.elements import ADD_A_DIMENSION
from torchlint.facts.layers import node_of, shape_given, written
from torchlint.facts.provenance import method_of
from torchlint.facts.shapes.columns import fits, has_spare_channel
from torchlint.facts.shapes.reductions import lost_dimension
from torchlint.facts.trace import Trace, identity
from torchlint.facts.uses import consumers
from torchlint.fixes import build
from torchlint.fixes.build import add_argument, append, make_fix, splice
from torchlint.fixes.edit import Fix
from torchlint.fixes.readers import parent_of, places_of
from torchlint.syntax import ir

_CASTS = {"float32": "float", "float64": "double", "float16": "half", "int64": "long"}


def is_always_mask(event: Event, trace: Trace, parameter: str, written: ir.Node) -> bool:
    """An index may be positions or a number for another caller, and `.bool()` would spoil it."""
    runs = runs_at(trace, event.node)
    is_seen = all(is_known_tensor(each.args.get(parameter, NONE)) for each in runs)
    indexed = event.node.value if isinstance(event.node, ir.Subscript) else None
    is_tensor = indexed is None or keeps_type(trace, indexed)  # an array takes uint8 for positions
    return is_seen and is_tensor and keeps_dtype(trace, written)


def gets_positions(event: Event, trace: Trace) -> bool:
    """Whether some run of the subscript has an index that is no mask."""
    indices = (each["index"] for each in runs_at(trace, event.node) if "index" in each.args)
    return any(getattr(presumed(each), "dtype", None) not in ("uint8", "bool") for each in indices)


def invert_mask(trace: Trace, event: Event, node: ir.Binary) -> Fix | None:
    """`1 - mask` as bools, or as numbers where it is subtracted again. No dtype serves for both."""
    module = trace.module
    users = [(each, parent_of(module, each)) for each in places_of(module, node)]
    is_number = any(getattr(user, "operator", "") == "-" for _, user in users) or any(
        each.name in ("sub", "neg") for each in consumers(trace, event, ())
    )
    if not is_number:
        edits = build.replace_expression(module, node, f"~{build.operand(node.right)}")
        return make_fix("invert with `~`", edits, safe=False)
    if any(isinstance(user, ir.Subscript) and user.index is each for each, user in users):
        return None
    return make_fix("convert with `.long()`", append(node.right, ".long()"), safe=False)


def is_written_to(event: Event, value: Value) -> bool:
    """Whether the operation is meant to change this operand, so that a copy would not do."""
    node = event.node
    is_in_place = isinstance(node, ir.AugmentedAssign) or (
        isinstance(node, ir.Call) and getattr(node.callee, "name", "").endswith("_")
    )
    changes_receiver = is_in_place or event.name == "__setitem__"
    return identity(value) is identity(
        event.receiver if changes_receiver else event.args.get("out", NONE)
    )


def is_always_refused(event: Event, trace: Trace, value: Value) -> bool:
    """Whether an operand has the dtype at fault on every run and for every caller."""
    node = node_of(event, value)
    if node is None or not is_known_tensor(value):
        return False
    return always_fails(trace, event) and keeps_dtype(trace, node)


def suffixed(event: Event, value: Value, suffix: str, *, safe: bool = False) -> Fix | None:
    """Add a call such as `.float()` to an operand."""
    node = node_of(event, value)
    edits = append(node, suffix) if node and not is_written_to(event, value) else None
    return make_fix(f"add `{suffix}`", edits, safe=safe)


def _working_runs(trace: Trace, event: Event, parameter: str) -> list[Tensor]:
    """What the same argument is where the same code does not fail."""
    node = written(event, parameter)
    runs = (each for each in runs_at(trace, event.node) if each.op == event.op and not each.fault)
    likes = (presumed(each[parameter]) for each in runs if written(each, parameter) is node)
    return [each for each in likes if each]


def also_works(trace: Trace, event: Event) -> bool:
    """Whether another run of the same code gives a result whose sizes are known."""
    results = (presumed(each.result) for each in runs_at(trace, event.node) if not each.fault)
    return any(each and each.shape.rank for each in results)


def appended(event: Event, parameter: str, suffix: str) -> Fix | None:
    node = written(event, parameter)
    edits = build.append(node, suffix) if node else None
    return build.make_fix(f"add `{suffix}` to the {parameter}", edits, safe=False)


def reshaped(trace: Trace, event: Event, parameter: str, suffix: str) -> Fix | None:
    """Not where another caller passes the right shape already."""
    is_shared = any(each.shape.rank for each in _working_runs(trace, event, parameter))
    return None if is_shared else appended(event, parameter, suffix)


def column_fix(event: Event) -> Fix | None:
    """For two shapes that differ by a dimension of one."""
    for parameter, other in (("input", "target"), ("target", "input")):
        longer, shorter = shape_given(event, parameter), shape_given(event, other)
        if longer.size(-1) == 1 and (longer.open or fits(Shape(longer.dims[:-1]), shorter)):
            return appended(event, parameter, ".squeeze(-1)")
        if has_spare_channel(longer, shorter):
            return appended(event, parameter, ".squeeze(1)")
    return None


def cast(trace: Trace, event: Event, parameter: str, dtype: str) -> Fix | None:
    """Not where another caller needs another dtype."""
    others = {each.dtype for each in _working_runs(trace, event, parameter)} - {None, dtype}
    if others or dtype not in _CASTS:
        return None
    return appended(event, parameter, f".{_CASTS[dtype]}()")


def _is_used_as_it_is(trace: Trace, reduction: Event) -> bool:
    """Whether other code indexes its result, or lines it up without the dimension."""
    return any(
        each.name in ("__getitem__", *ADD_A_DIMENSION)
        or (each.op.startswith("torch.") and sum(map(_has_dimensions, each.inputs)) > 1)
        for each in consumers(trace, reduction, ())
        if not each.fault and not lost_dimension(each)
    )


def _has_dimensions(value: Value) -> bool:
    like = presumed(value)
    return like is not None and like.shape.rank != 0


def keep_dimension(trace: Trace, reduction: Event | None) -> Fix | None:
    if reduction and _is_used_as_it_is(trace, reduction):
        return None
    node = reduction.node if reduction and "keepdim" not in reduction.given else None
    edits = add_argument(node, "keepdim=True") if isinstance(node, ir.Call) else None
    return make_fix("pass `keepdim=True`", edits, safe=False)


def floor_division(division: Event | None, *, safe: bool = False) -> Fix | None:
    """Unsafe wherever other code may want the fraction."""
    node = division.node if division else None
    if not isinstance(node, ir.Binary):
        return None
    between = node.source.text[node.left.end : node.right.start]
    if "#" in between:
        return None
    sign = node.left.end + between.index("/")
    return make_fix("divide with `//`", splice(node, sign, sign + 1, "//"), safe=safe)


def use_permute(event: Event, order: list[int]) -> Fix | None:
    method = method_of(event)
    text = f"permute({', '.join(map(str, order))}).contiguous()"
    edits = splice(method, method.end - len(method.name), event.node.end, text) if method else None
    return make_fix("use `permute`", edits, safe=False)


def use_reshape(event: Event, trace: Trace, name: str) -> Fix | None:
    """`view` also takes one dtype, which `reshape` refuses."""
    method, call = method_of(event), event.node
    if not (method and isinstance(call, ir.Call)) or (event.passed and event.passed.keywords):
        return None
    given = (each.passed.values() for each in runs_at(trace, call) if each.passed)
    if any(isinstance(each, Api) for values in given for each in values):
        return None
    is_shape = (
        event.name != "view"
        or sum(not each.star for each in call.arguments) > 1
        or any(isinstance(each.value, ir.Display) and not each.star for each in call.arguments)
        or any(not rests_on_caller(trace, each.value, _deciding_shape) for each in call.arguments)
    )
    return make_fix(f"use `{name}`", build.rename_attribute(method, name), safe=is_shape)


def _deciding_shape(node: ir.Node) -> tuple[()] | None:
    """Some expressions give no dtype, whatever they are given."""
    match node:
        case ir.Binary() | ir.Attribute(name="shape"):
            return ()
        case ir.Call(callee=ir.Attribute(name="size" | "numel")):
            return ()
    return None
