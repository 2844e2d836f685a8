from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Device, Place, Tensor
from torchlint.domain.values import Api, Value, kind_of
from torchlint.facts.caller_inputs import rests_on_caller, runs_at
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.syntax import ir

_CONSTANT = frozenset({"zeros", "ones", "empty", "full", "eye"})
_OTHERS = frozenset({"arange", "linspace", "rand", "randn", "randint", "randperm"})
_CASTS = ("float", "double", "half", "long", "int", "bool")


@rule(
    "TL905",
    "made-then-moved",
    Severity.ADVICE,
    on=[f"torch.Tensor.{each}" for each in ("to", "cuda", *_CASTS)],
    remedy="pass `device=` and `dtype=` to the function that makes it",
    opt_in=True,
)
def made_then_moved(event: Event, trace: Trace) -> Iterator[Finding]:
    """A tensor is made on the CPU and at once moved, or made and at once cast.

    That allocates it twice, and a copy to the GPU makes the host wait. The fix for random numbers
    is unsafe, since each device draws its own.

    ## Bad
    ```python
    import torch

    mask = torch.zeros(4, 4).to("cuda")
    ```

    ## Good
    ```python
    import torch

    mask = torch.zeros(4, 4, device="cuda")
    ```
    """
    if (trace.torch_version or (1,)) < (0, 4):
        return
    before, after, call = event.receiver, event.result, event.node
    made = origin(before)
    if not (made and isinstance(before, Tensor) and isinstance(after, Tensor)):
        return
    is_factory = made.op == f"torch.{made.name}" and made.name in _CONSTANT | _OTHERS
    if not is_factory or made.node is not event.given.get("input") or not isinstance(call, ir.Call):
        return
    if before.device is Place.CPU and after.device in (Place.GPU, Place.MODULE):
        if "device" not in made.given:
            message = f"`{made.name}` fills a tensor on the CPU, which is then copied"
            yield Finding(
                call, message, event, fix=_merge(trace, made, call, _device(event, call, trace))
            )
    elif made.name in _CONSTANT and after.dtype and before.dtype not in (None, after.dtype):
        dtype = spell(trace.module, call, f"torch.{after.dtype}") if event.name in _CASTS else None
        is_plain = dtype and not dtype.edits and made.name != "full" and not call.arguments
        fix = _merge(trace, made, call, f"dtype={dtype.text}" if dtype and is_plain else None)
        message = f"`{made.name}` makes {before.dtype}, which is then cast to {after.dtype}"
        yield Finding(call, message, event, fix=fix)


def _device(move: Event, call: ir.Call, trace: Trace) -> str | None:
    match call.arguments:
        case [] if move.name == "cuda":
            return 'device="cuda"'
        case [ir.Argument(keyword=None | "device", star="", value=value)] if move.name == "to":
            is_device = not any(isinstance(each, (Api, Tensor)) for each in _targets(trace, call))
            return f"device={build.operand(value, ',')}" if is_device else None
    return None


def _names_a_device(trace: Trace, call: ir.Call) -> bool:
    """`to` also takes a dtype or a tensor, which a caller may pass in its place."""
    match call.arguments:
        case [] | [ir.Argument(keyword="device") | ir.Argument(value=ir.Attribute(name="device"))]:
            return True
    given = (each for value in _targets(trace, call) for each in members(value))
    is_known = all(isinstance(each, Device) or kind_of(each) in ("str", "int") for each in given)
    return is_known and not rests_on_caller(trace, call.arguments[0])


def _targets(trace: Trace, move: ir.Call) -> list[Value]:
    return [each.passed.values()[-1] for each in runs_at(trace, move) if each.passed]


def _merge(trace: Trace, made: Event, call: ir.Call, keyword: str | None) -> Fix | None:
    factory = made.node
    if not (keyword and isinstance(factory, ir.Call)) or factory.start != call.start:
        return None
    if made.given.keys() & {"requires_grad", "generator", "out", "pin_memory"}:
        return None
    if call.source is not trace.module.source or (made.passed and made.passed.more_keywords):
        return None
    edits = build.add_argument(factory, keyword), build.splice(call, factory.end, call.end, "")
    is_safe = made.name in _CONSTANT and _names_a_device(trace, call)
    return build.make_fix(f"pass `{keyword}`", *edits, safe=is_safe)
