from collections.abc import Iterator

from torchlint.domain.tensors import Place
from torchlint.facts.exports import ARITHMETIC, TO_NUMPY, Export, array_operands, exports
from torchlint.facts.moves import is_on_gpu_path
from torchlint.facts.trace import Trace, identity
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.moving import is_always_tensor, may_be_tensor
from torchlint.rules.devices.wording import how_it_arrived
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_CONVERT_TENSOR = "give it an array, from `.detach().cpu().numpy()`"
_CONVERT_ARRAY = "make a tensor of the array, with `torch.as_tensor(array, device=other.device)`"
# Some functions fail first on the tensor's own method or operator.
_REFUSED = "convert .* to numpy|call numpy|TypeError: .*(invalid combination|operand|NumPy arrays)"


@file_rule(
    "TL505",
    "numpy-on-gpu-tensor",
    Severity.ERROR,
    remedy="copy it to the CPU first, with `.detach().cpu()`",
    symptom=raises(_REFUSED, "device"),
)
def numpy_on_gpu_tensor(trace: Trace) -> Iterator[Finding]:
    """A tensor on the GPU is turned into a NumPy array.

    NumPy cannot read GPU memory. `.numpy()` raises, and so do NumPy's functions, scikit-learn's
    metrics and Matplotlib's plots, also when the tensors are in a list. So does arithmetic between
    an array and such a tensor.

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
    for each in (*exports(trace), *array_operands(trace)):
        event = each.event
        if each.tensor.device is not Place.GPU or not is_on_gpu_path(trace, event):
            continue
        if _has_fallback(trace, event.node):
            continue
        subject = quoted(each.node, "a tensor") if each.node else "a list of tensors"
        is_arithmetic = each.reader == ARITHMETIC
        yield Finding(
            each.node or event.node,
            f"{each.reader} needs the CPU, but gets {subject} on the GPU",
            event,
            how_it_arrived(trace, each.tensor, event),
            None if is_arithmetic else _copy_to_cpu(trace, each),
            _CONVERT_ARRAY if is_arithmetic else None if event.op == TO_NUMPY else _CONVERT_TENSOR,
        )


def _has_fallback(trace: Trace, node: ir.Node) -> bool:
    """Whether it alone is tried, so that the handler is the way for the GPU."""
    tries = (each for each in ancestors(trace.module, node) if isinstance(each, ir.Try))
    return any(len(each.body) == 1 and each.body[0].contains(node) for each in tries)


def _appended_as(trace: Trace, export: Export) -> ir.Node | None:
    """How the tensor was written where it joined a list that torch has no use for."""
    wanted = export.tensor.identity
    appends = [each for each in trace.find("list.append") if identity(each["value"]) is wanted]
    lists, nodes = [each.receiver for each in appends], {e.given.get("value") for e in appends}
    uses = (each.passed.values() for each in trace.below("torch.", "sum") if each.passed)
    is_used = any(value in lists for given in uses for value in given)
    return nodes.pop() if len(nodes) == 1 and not is_used else None


def _copy_to_cpu(trace: Trace, export: Export) -> Fix | None:
    node, event = export.node or _appended_as(trace, export), export.event
    if node is None or not may_be_tensor(trace, node):
        return None
    suffix = ".cpu()" if export.tensor.requires_grad is False else ".detach().cpu()"
    # NumPy's reductions would call the tensor's own method, which refuses their keywords.
    suffix += ".numpy()" * (node is export.node and event.op != TO_NUMPY)
    # In a run on the CPU, some of NumPy's functions give a tensor for a tensor.
    is_sure = event.op == TO_NUMPY and is_always_tensor(trace, event, node)
    return build.make_fix(f"add `{suffix}`", build.append(node, suffix), safe=is_sure)
