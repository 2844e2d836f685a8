from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.tensors import Place
from torchlint.facts.exports import Export, exports
from torchlint.facts.trace import Trace, identity
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.placement import asks_for_device
from torchlint.rules.devices.mismatches import arrival
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


@file_rule(
    "TL505",
    "numpy-on-gpu-tensor",
    Severity.ERROR,
    remedy="copy it to the CPU first, with `.detach().cpu()`",
    symptom=raises("convert .* to numpy|call numpy", "device"),
)
def numpy_on_gpu_tensor(trace: Trace) -> Iterator[Finding]:
    """A tensor on the GPU is turned into a NumPy array.

    NumPy cannot read GPU memory. `.numpy()` raises, and so do NumPy's functions, scikit-learn's
    metrics and Matplotlib's plots, also when the tensors are in a list.

    ## Bad
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    scores = torch.rand(8, device=device)
    print(scores.numpy())
    ```

    ## Good
    ```python
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    scores = torch.rand(8, device=device)
    print(scores.cpu().numpy())
    ```
    """
    for each in exports(trace):
        if each.tensor.device is not Place.GPU or not _happens_on_gpu(trace, each):
            continue
        subject = quoted(each.node, "a tensor") if each.node else "a list of tensors"
        yield Finding(
            each.node or each.event.node,
            f"{each.reader} needs the CPU, but gets {subject} on the GPU",
            each.event,
            arrival(trace, each.tensor, each.event),
            _copy_to_cpu(trace, each),
        )


def _happens_on_gpu(trace: Trace, export: Export) -> bool:
    guard = export.event.guard
    if asks_for_device(guard) or not guards.compatible(guard, trace.gpu_world):
        return False
    return not any(  # the handler is the way for the GPU
        isinstance(each, ir.Try)
        and len(each.body) == 1
        and each.body[0].contains(export.event.node)
        for each in ancestors(trace.module, export.event.node)
    )


def _appended_as(trace: Trace, export: Export) -> ir.Node | None:
    """How the tensor was written where it joined a list."""
    appends = trace.find("list.append")
    nodes = {
        each.given.get("value")
        for each in appends
        if identity(each["value"]) is export.tensor.identity
    }
    return nodes.pop() if len(nodes) == 1 else None


def _copy_to_cpu(trace: Trace, export: Export) -> Fix | None:
    node = export.node or _appended_as(trace, export)
    suffix = ".cpu()" if export.tensor.requires_grad is False else ".detach().cpu()"
    if node is None:
        return None
    return build.make_fix(f"add `{suffix}`", build.append(node, suffix), safe=node is export.node)
