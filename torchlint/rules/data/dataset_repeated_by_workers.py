from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import NONE, Value, as_int
from torchlint.facts.absence import called_name
from torchlint.facts.data.datasets import unsplit_iteration
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import LOADER
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule


@rule(
    "TL604",
    "dataset-repeated-by-workers",
    Severity.WARNING,
    on=LOADER,
    remedy="split the items by `torch.utils.data.get_worker_info()`, or use one worker",
)
def dataset_repeated_by_workers(event: Event, trace: Trace) -> Iterator[Finding]:
    """Every worker of a loader yields the whole of an `IterableDataset`.

    Each worker runs `__iter__` on its own copy of the dataset, so each sample comes once for each
    worker. Datasets that draw random samples or read from a queue are not reported.

    ## Bad
    ```python
    from torch.utils.data import DataLoader, IterableDataset


    class Numbers(IterableDataset):
        def __iter__(self):
            return iter(range(8))


    loader = DataLoader(Numbers(), num_workers=2)
    ```

    ## Good
    ```python
    from torch.utils.data import DataLoader, IterableDataset, get_worker_info


    class Numbers(IterableDataset):
        def __iter__(self):
            worker = get_worker_info()
            return iter(range(worker.id, 8, worker.num_workers) if worker else range(8))


    loader = DataLoader(Numbers(), num_workers=2)
    ```
    """
    dataset, workers = event["dataset"], _several(event["num_workers"])
    if workers is None or event["worker_init_fn"] != NONE or not isinstance(dataset, Instance):
        return
    if start := unsplit_iteration(trace, dataset):
        yield Finding(
            event.given.get("num_workers") or event.node,
            f"each of {workers} workers yields all of `{dataset.class_name}` ({where(start)}), "
            "so every sample is repeated",
            event,
            (Step(start, "it never asks which worker runs it"),),
        )


def _several(workers: Value) -> str | None:
    made = origin(workers)
    if made and called_name(made) == "cpu_count":
        return "the"
    return str(count) if (count := as_int(workers) or 0) > 1 else None
