from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.shapes import show
from torchlint.facts.provenance import origin
from torchlint.facts.shapes.reshapes import (
    has_moved,
    is_distinctive,
    is_worked_out,
    only_regroups,
    places_of,
    skews,
    takes_another_shape,
)
from torchlint.facts.trace import Trace
from torchlint.fixes.operands import use_permute
from torchlint.libraries.pytorch.shaping import shape_of
from torchlint.rules.finding import Finding
from torchlint.rules.operands import operation_in, origins
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows

_UNORDERED = frozenset({"rand", "randn", "zeros", "ones", "empty", "full", "randint"})


@rule(
    "TL528",
    "view-instead-of-permute",
    Severity.WARNING,
    on=("torch.Tensor.view", "torch.reshape"),
    remedy="move dimensions with `permute` or `transpose`",
    symptom=shows("scrambled"),
)
def view_instead_of_permute(event: Event, trace: Trace) -> Iterator[Finding]:
    """A `view` or `reshape` puts a dimension in another place.

    Both keep the elements in their order and only cut them up anew. The result has the wanted
    shape, with the pixels, time steps or samples mixed up, and nothing raises.

    ## Bad
    ```python
    import torch

    images = torch.rand(8, 32, 24, 3).sqrt()
    batch, height, width, channels = images.size()
    images = images.view(batch, channels, height, width)
    ```

    ## Good
    ```python
    import torch

    images = torch.rand(8, 32, 24, 3).sqrt()
    images = images.permute(0, 3, 1, 2)
    ```
    """
    old, new = shape_of(event.receiver), shape_of(event.result)
    if old.open or new.open or len(old.dims) < 3 or len(new.dims) < 3:
        return
    if takes_another_shape(event) and all(show(each) == "?" for each in new.dims):
        return  # sizes of which nothing is known may all be equal
    made = origin(event.receiver)
    if made and made.name in _UNORDERED:
        return
    places = places_of(old, new)
    is_permutation = len(places) == len(old.dims) == len(new.dims)
    moved = [
        start
        for end, start in places.items()
        if (is_permutation or is_distinctive(old.dims[start]))
        and has_moved(old, start, new, end)
        and not is_worked_out(event, new, end)
    ]
    if moved and not only_regroups(old, new) and not skews(event, trace):
        message = (
            f"{operation_in(event)} from {old} to {new} mixes up the elements,"
            f" as it does not move dimension {moved[0]}"
        )
        fix = use_permute(event, list(places.values())) if is_permutation else None
        yield Finding(event.node, message, event, origins(event, event.receiver), fix)
