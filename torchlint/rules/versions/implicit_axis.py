from collections.abc import Iterator

from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import as_int
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace
from torchlint.facts.variables import stays_in_sight
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.rules.versions.arguments import is_absent
from torchlint.rules.versions.uses import Survey, survey
from torchlint.rules.versions.wording import shown
from torchlint.syntax import ir

_SOFTMAXES = (
    "torch.nn.functional.softmax", "torch.nn.functional.log_softmax",
    "torch.nn.functional.softmin", "torch.nn.Softmax", "torch.nn.LogSoftmax", "torch.nn.Softmin",
)  # fmt: skip
# The parameter that each should be given, and the first release that warns without it.
_EXPECTED = {
    **dict.fromkeys(_SOFTMAXES, ("dim", (0, 3))),
    "torch.cross": ("dim", (2, 2)),
    "torch.meshgrid": ("indexing", (1, 10)),
}
_REMEDIES = {"torch.meshgrid": 'pass `indexing="ij"`, which is what it does today'}


@file_rule(
    "TL144",
    "implicit-axis",
    Severity.ADVICE,
    remedy="pass `dim`",
    symptom=warns("(?i)deprecat|will be removed|is not advised|indexing argument"),
)
def implicit_axis(trace: Trace) -> Iterator[Finding]:
    """A call that leaves the choice of axis to torch, which warns about it.

    Without `dim`, a softmax runs over the first axis of an input with one or three axes, and over
    the second of any other. `cross` takes the first axis of size 3, which may be the batch.
    The fix names the axis that is used today, where the input is known well enough to tell.

    ## Bad
    ```python
    import torch
    import torch.nn.functional as F

    probabilities = F.softmax(torch.randn(4, 10))
    ```

    ## Good
    ```python
    import torch
    import torch.nn.functional as F

    probabilities = F.softmax(torch.randn(4, 10), dim=1)
    ```
    """
    for use in survey(trace).calls_of(*_EXPECTED):
        parameter, since = _EXPECTED[use.name]
        if not use.call or use.version < since or not is_absent(use, parameter):
            continue
        if not use.is_guarded(parameter):
            fix = _name_axis(survey(trace), use.name, use.call)
            yield Finding(
                use.call,
                f"{shown(use)} without `{parameter}` is deprecated",
                fix=fix,
                remedy=_REMEDIES.get(use.name),
            )


def _name_axis(found: Survey, name: str, call: ir.Call) -> Fix | None:
    if name == "torch.meshgrid":
        text = 'indexing="ij"'
        return build.make_fix(f"pass `{text}`", build.add_argument(call, text), safe=True)
    runs = found.inputs_of(call) if name in _SOFTMAXES else []
    ranks = {tensor and tensor.shape.rank for _, tensor in runs}
    axes = {0 if rank in (0, 1, 3) else 1 for rank in ranks}
    if None in ranks or len(axes) != 1 or any(_rank_may_vary(each) for _, each in runs if each):
        return None
    text = f"dim={axes.pop()}"
    is_seen_whole = all(not event.region.function for event, _ in runs) and (
        name.islower() or stays_in_sight(found.module, call)
    )
    return build.make_fix(f"pass `{text}`", build.add_argument(call, text), safe=is_seen_whole)


def _rank_may_vary(tensor: Tensor) -> bool:
    """`squeeze` also drops a dimension that is 1 only at times, as the batch is."""
    for made in filter(None, map(origin, upstream(tensor))):
        like = presumed(made.receiver) if made.name == "squeeze" else None
        dim = as_int(made["dim"]) if like and "dim" in made.given else None
        sizes = () if like is None else like.shape.dims if dim is None else [like.shape.size(dim)]
        if not all(isinstance(each, int) for each in sizes):
            return True
    return False
