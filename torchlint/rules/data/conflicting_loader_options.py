from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.objects import Instance
from torchlint.domain.values import TRUE, Api, Container, Value, as_int
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.loaders import drop_conflicts
from torchlint.libraries.pytorch.data import ITERABLE_DATASET, LOADER
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL602",
    "conflicting-loader-options",
    Severity.ERROR,
    on=LOADER,
    remedy="drop these options, and leave the order and the batches to the sampler or the dataset",
    symptom=raises("mutually exclusive|expected unspecified"),
)
def conflicting_loader_options(event: Event, trace: Trace) -> Iterator[Finding]:
    """A loader gets options that exclude each other.

    A `sampler` decides the order, so it rules out `shuffle=True`. A `batch_sampler` also rules out
    `batch_size`, `sampler` and `drop_last`. An `IterableDataset` takes none of the samplers, and
    cannot be shuffled.

    ## Bad
    ```python
    from torch.utils.data import DataLoader, SubsetRandomSampler

    loader = DataLoader(range(8), sampler=SubsetRandomSampler([0, 2, 4]), shuffle=True)
    ```

    ## Good
    ```python
    from torch.utils.data import DataLoader, SubsetRandomSampler

    loader = DataLoader(range(8), sampler=SubsetRandomSampler([0, 2, 4]))
    ```
    """
    certain = [name for name in event.given if _is_set(name, event[name])]
    dataset = event["dataset"]
    if isinstance(dataset, Instance) and dataset.is_a(ITERABLE_DATASET):
        cause, excluded = "dataset", {"shuffle", "sampler", "batch_sampler"}
    elif any(map(_is_sampler, members(event["batch_sampler"]))):
        cause, excluded = "batch_sampler", {"batch_size", "shuffle", "sampler", "drop_last"}
    elif any(map(_is_sampler, members(event["sampler"]))):
        cause, excluded = "sampler", {"shuffle"}
    else:
        return
    if conflicts := [name for name in certain if name in excluded]:
        culprit = "an `IterableDataset`" if cause == "dataset" else f"a `{cause}`"
        listed = " and ".join(f"`{name}`" for name in conflicts)
        yield Finding(
            event.given[conflicts[0]] or event.node,
            f"a loader with {culprit} refuses {listed}",
            event,
            fix=drop_conflicts(trace, event, cause, conflicts),
        )


def _is_sampler(value: Value) -> bool:
    made = origin(value)
    callee = made.args.get("callee") if made else None
    is_constructed = isinstance(callee, Api) and callee.name.endswith("Sampler")
    return is_constructed or isinstance(value, (Instance, Container))


def _is_set(name: str, value: Value) -> bool:
    if name == "batch_size":
        return as_int(value) not in (None, 1)
    return value == TRUE or _is_sampler(value)
