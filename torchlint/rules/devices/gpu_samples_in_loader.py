from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Place, Tensor, data_in
from torchlint.domain.values import NONE, TRUE, Const, as_int
from torchlint.facts.objects import setting_of
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.collation import SAMPLE
from torchlint.libraries.pytorch.data import COLLATE
from torchlint.libraries.pytorch.processes import SET_START_METHOD, SPAWN
from torchlint.rules.devices.wording import how_it_arrived
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import shows


@rule(
    "TL506",
    "gpu-samples-in-loader",
    Severity.ERROR,
    on=COLLATE,
    remedy="keep the dataset on the CPU, and move each batch in the training loop",
    symptom=shows("samples_on_gpu", "device"),
)
def gpu_samples_in_loader(event: Event, trace: Trace) -> Iterator[Finding]:
    """A loader with workers or pinned memory gets samples that are already on the GPU.

    Only CPU memory can be pinned, and a forked worker cannot use its parent's CUDA context. Workers
    fork by default only on Linux before Python 3.14, and the message says so on every machine. They
    are not reported in a program that starts them in another way.

    ## Bad
    ```python
    import torch

    dataset = torch.utils.data.TensorDataset(torch.ones(8, 4).cuda())
    for (rows,) in torch.utils.data.DataLoader(dataset, pin_memory=True):
        print(rows)
    ```

    ## Good
    ```python
    import torch

    dataset = torch.utils.data.TensorDataset(torch.ones(8, 4))
    for (rows,) in torch.utils.data.DataLoader(dataset, pin_memory=True):
        print(rows.cuda())
    ```
    """
    loader = event.receiver
    tensors = [each for each in data_in([event.args.get(SAMPLE, NONE)]) if isinstance(each, Tensor)]
    moved = next((each for each in tensors if each.device is Place.GPU), None)
    if moved is None or not isinstance(loader, Instance):
        return
    if setting_of(loader, "pin_memory") == TRUE:
        obstacle = "they cannot be pinned"
    elif as_int(setting_of(loader, "num_workers")) and _leaves_start_method(trace, loader):
        obstacle = "forked workers, the default on Linux before Python 3.14, cannot use CUDA"
    else:
        return
    if event.node.source is loader.node.source:
        steps = (*how_it_arrived(trace, moved, event), Step(event.node, "batches are drawn here"))
        yield Finding(loader.node, f"the samples are on the GPU, but {obstacle}", event, steps)


def _leaves_start_method(trace: Trace, loader: Instance) -> bool:
    """Whether the workers start in the platform's own way, or are told to fork."""
    chosen = [each["method"] for each in trace.find(SET_START_METHOD)]
    chosen += [setting_of(loader, "multiprocessing_context")]
    return not trace.find(SPAWN) and all(each in (NONE, Const("fork")) for each in chosen)
