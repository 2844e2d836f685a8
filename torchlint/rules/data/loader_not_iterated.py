from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import Api
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import LOADER
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL614",
    "loader-not-iterated",
    Severity.ERROR,
    on=("operator.getitem", "next"),
    remedy="loop over it, or draw from `iter(loader)`; index `loader.dataset` for one sample",
    symptom=raises("DataLoader' object is not"),
)
def loader_not_iterated(event: Event, trace: Trace) -> Iterator[Finding]:
    """A loader is indexed, or passed to `next`.

    A `DataLoader` is neither a sequence nor an iterator: it can only be looped over.

    ## Bad
    ```python
    from torch.utils.data import DataLoader

    first = next(DataLoader(range(8), batch_size=4))
    ```

    ## Good
    ```python
    from torch.utils.data import DataLoader

    first = next(iter(DataLoader(range(8), batch_size=4)))
    ```
    """
    loader, node = event.receiver, event.given.get("self")
    if node and isinstance(loader, Instance) and loader.cls == Api(LOADER):
        lack = "is not an iterator" if event.op == "next" else "cannot be indexed"
        yield Finding(event.node, f"a `DataLoader` {lack}", event)
