"""Name the axis that torch picks today, where a call leaves it out."""

from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import as_int
from torchlint.facts.caller_inputs import rests_on_machine
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.versions.uses import Survey
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.syntax import ir

SOFTMAXES = (
    "torch.nn.functional.softmax", "torch.nn.functional.log_softmax",
    "torch.nn.functional.softmin", "torch.nn.Softmax", "torch.nn.LogSoftmax", "torch.nn.Softmin",
)  # fmt: skip


def name_axis(found: Survey, name: str, call: ir.Call) -> Fix | None:
    if name == "torch.meshgrid":
        text = 'indexing="ij"'
        return build.make_fix(f"pass `{text}`", build.add_argument(call, text), safe=True)
    runs = found.inputs_of(call) if name in SOFTMAXES else []
    ranks = {tensor and tensor.shape.rank for _, tensor in runs}
    axes = {0 if rank in (0, 1, 3) else 1 for rank in ranks}
    if None in ranks or len(axes) != 1 or any(_rank_may_vary(each) for _, each in runs if each):
        return None
    text = f"dim={axes.pop()}"
    # Other files can import a layer that has a name, and give it another rank.
    is_used_once = name.islower() or call in found.names.calls
    is_seen_whole = is_used_once and all(not event.region.function for event, _ in runs)
    is_safe = is_seen_whole and not any(rests_on_machine(found.trace, e.node) for e, _ in runs)
    return build.make_fix(f"pass `{text}`", build.add_argument(call, text), safe=is_safe)


def _rank_may_vary(tensor: Tensor) -> bool:
    """`squeeze` also drops a dimension that is 1 only at times, as the batch is."""
    for made in filter(None, map(origin, upstream(tensor))):
        like = presumed(made.receiver) if made.name == "squeeze" else None
        dim = as_int(made["dim"]) if like and "dim" in made.given else None
        sizes = () if like is None else like.shape.dims if dim is None else [like.shape.size(dim)]
        if not all(isinstance(each, int) for each in sizes):
            return True
    return False
