from collections.abc import Iterator

from torchlint.domain.tensors import Place
from torchlint.facts.devices.moves import is_on_gpu_path
from torchlint.facts.exports import ARITHMETIC, TO_NUMPY, array_operands, exports
from torchlint.facts.handlers import has_fallback
from torchlint.facts.trace import Trace
from torchlint.fixes.moving import copy_to_cpu
from torchlint.rules.devices.wording import how_it_arrived
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises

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
        if has_fallback(trace, event.node):
            continue
        subject = quoted(each.node, "a tensor") if each.node else "a list of tensors"
        is_arithmetic = each.reader == ARITHMETIC
        yield Finding(
            each.node or event.node,
            f"{each.reader} needs the CPU, but gets {subject} on the GPU",
            event,
            how_it_arrived(trace, each.tensor, event),
            None if is_arithmetic else copy_to_cpu(trace, each),
            _CONVERT_ARRAY if is_arithmetic else None if event.op == TO_NUMPY else _CONVERT_TENSOR,
        )
