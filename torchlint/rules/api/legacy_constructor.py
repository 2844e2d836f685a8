from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import as_text
from torchlint.facts.control import calls_around
from torchlint.facts.trace import Trace
from torchlint.facts.versions.constructors import constructor_name, sole_argument, unknown_sample
from torchlint.fixes.versions.constructors import modernised
from torchlint.libraries.pytorch.legacy import CONSTRUCTOR
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule

_FUNCTIONS = {"sizes": "empty", "data": "as_tensor"}


@rule(
    "TL104",
    "legacy-constructor",
    Severity.ADVICE,
    on=CONSTRUCTOR,
    remedy="use `torch.tensor`, `torch.as_tensor` or `torch.empty`, with a `dtype`",
    opt_in=True,
)
def legacy_constructor(event: Event, trace: Trace) -> Iterator[Finding]:
    """A typed constructor such as `FloatTensor` is used where it does no harm.

    What these constructors do depends on the type of their argument, and they fix the device. The
    fix uses `torch.empty` for sizes, and `torch.as_tensor` for data, which shares an array's memory
    as they do. Constructors of `torch.cuda` also warn that they are deprecated.

    ## Bad
    ```python
    import torch

    weights = torch.FloatTensor([0.3, 0.7])
    ```

    ## Good
    ```python
    import torch

    weights = torch.tensor([0.3, 0.7])
    ```
    """
    form, name = as_text(event["form"]), constructor_name(event)
    if not event.fault and form != "element" and not unknown_sample(event):
        function = _FUNCTIONS.get(form or "")
        if isinstance(sole_argument(event), Tensor):
            function = None
        # Other files may set the default dtype, and callers the default device.
        is_safe = name != "Tensor" and not calls_around(event)
        fix = modernised(event, trace, function, safe=is_safe) if function else None
        yield Finding(event.node, f"`{name}` is a legacy constructor", event, fix=fix)
