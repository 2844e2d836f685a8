from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.library import LIBRARY
from torchlint.domain.values import NONE, Api, Instance, Value, as_int
from torchlint.facts.absence import called_name
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import ITERABLE_DATASET, LOADER
from torchlint.rules.data.project_datasets import classes_of, methods_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.syntax import ir

# Each worker has its own seed.
_RANDOM = frozenset({
    "rand", "randn", "randint", "randrange", "choice", "choices", "sample", "multinomial",
    "uniform", "normal", "integers",
})  # fmt: skip
# A queue or a socket hands each item out once.
_SHARED_OUT = frozenset({"get_nowait", "recv", "Queue", "queue", "getpid"})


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
    classes = classes_of(dataset) if dataset.is_a(ITERABLE_DATASET) else []
    methods = methods_of(classes)
    start = next((each for each in methods if each.name == "__iter__"), None)
    mentions = {name for each in methods for name in each.mentions}
    if start is None or mentions & _SHARED_OUT or (mentions & _RANDOM and not _walks_items(start)):
        return
    for each in trace.module.body:
        if isinstance(each, ir.Function) and each.name in mentions:
            mentions |= each.mentions
    asks = any("worker" in each or "shard" in each for each in mentions)
    if not asks and not any(map(_may_split_itself, dataset.slots.values())):
        yield Finding(
            event.given.get("num_workers") or event.node,
            f"each of {workers} workers yields all of `{classes[0].node.name}` ({where(start)}), "
            "so every sample is repeated",
            event,
            (Step(start, "it never asks which worker runs it"),),
        )


def _walks_items(start: ir.Function) -> bool:
    """Whether it yields each item that it keeps: chance then only alters them."""
    match start.body[-1]:
        case ir.For(iterable=ir.Attribute(), target=target, body=[*_, last]):
            names = {each.name for each in ir.walk(target) if isinstance(each, ir.Name)}
            match last:
                case ir.Expression(value=ir.Yield(value=ir.Display(items=items))):
                    return any(each.text in names for each in items)
    return False


def _several(workers: Value) -> str | None:
    made = origin(workers)
    if made and called_name(made) == "cpu_count":
        return "the"
    return str(count) if (count := as_int(workers) or 0) > 1 else None


def _may_split_itself(source: Value) -> bool:
    """The streams of other libraries know about workers."""
    made = origin(source)
    if made is None or made.op != UNKNOWN_CALL:
        return False
    callee = made["callee"]
    return not (isinstance(callee, Api) and LIBRARY.is_harmless(callee.name))
