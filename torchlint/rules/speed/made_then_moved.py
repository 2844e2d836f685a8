from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Place, Tensor
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.factories import CONSTANT_FACTORIES, device_keyword, merge_into_factory
from torchlint.fixes.imports import spell
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.syntax import ir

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
    is_factory = made.op == f"torch.{made.name}" and made.name in CONSTANT_FACTORIES | _OTHERS
    if not is_factory or made.node is not event.given.get("input") or not isinstance(call, ir.Call):
        return
    if before.device is Place.CPU and after.device in (Place.GPU, Place.MODULE):
        if "device" not in made.given:
            message = f"`{made.name}` fills a tensor on the CPU, which is then copied"
            yield Finding(
                call,
                message,
                event,
                fix=merge_into_factory(trace, made, call, device_keyword(event, call, trace)),
            )
    elif (
        made.name in CONSTANT_FACTORIES and after.dtype and before.dtype not in (None, after.dtype)
    ):
        dtype = spell(trace.module, call, f"torch.{after.dtype}") if event.name in _CASTS else None
        is_plain = dtype and not dtype.edits and made.name != "full" and not call.arguments
        fix = merge_into_factory(
            trace, made, call, f"dtype={dtype.text}" if dtype and is_plain else None
        )
        message = f"`{made.name}` makes {before.dtype}, which is then cast to {after.dtype}"
        yield Finding(call, message, event, fix=fix)
