from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import LOADER
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_NAMES = (LOADER, "torch.utils.data.dataloader.DataLoader")
_POSITION = 5


@file_rule(
    "TL906",
    "loader-without-workers",
    Severity.ADVICE,
    remedy="set `num_workers` to a few, unless the data is already in memory",
    opt_in=True,
)
def loader_without_workers(trace: Trace) -> Iterator[Finding]:
    """A `DataLoader` has no workers.

    It then reads and transforms each batch in the training process, while the GPU waits.

    ## Bad
    ```python
    from torch.utils.data import DataLoader

    def batches(images):
        return DataLoader(images, batch_size=64)
    ```

    ## Good
    ```python
    from torch.utils.data import DataLoader

    def batches(images):
        return DataLoader(images, batch_size=64, num_workers=4)
    ```
    """
    for _, dotted, call in names_in(trace.module).references:
        if call and dotted in _NAMES and _has_no_workers(trace, call):
            yield Finding(call, "this `DataLoader` loads each batch in the main process")


def _has_no_workers(trace: Trace, call: ir.Call) -> bool:
    positional = [each for each in call.arguments if not each.keyword and not each.star]
    if given := call.keyword("num_workers") or next(iter(positional[_POSITION:]), None):
        return isinstance(given.value, ir.Literal) and given.value.value == 0
    if not any(each.star for each in call.arguments):
        return True
    runs = [each for each in trace.find(LOADER) if each.node is call]
    return bool(runs) and all(getattr(each["num_workers"], "value", None) == 0 for each in runs)
