from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.values import TRUE, Api, Const, Container, Instance, Value, as_int
from torchlint.facts.callers import has_one_caller, is_same_for_all
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.data import ITERABLE_DATASET, LOADER
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.names import root_name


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
            fix=_repair(trace, event, cause, conflicts),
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


def _repair(trace: Trace, event: Event, cause: str, conflicts: list[str]) -> Fix | None:
    call, sampler = event.node, event.given.get(cause)
    if not isinstance(call, ir.Call) or not set(conflicts).isdisjoint(("sampler", "batch_sampler")):
        return None
    arguments = [argument for name in conflicts if (argument := call.keyword(name))]
    if len(arguments) < len(conflicts):
        return None
    # A caller may also pass None, and the loader then needs its other options.
    is_always = is_same_for_all(trace, event, sampler)
    is_optional = any(isinstance(each, Const) for each in members(event[cause]))
    is_testable = cause == "sampler" and sampler is not None and root_name(sampler) is not None
    is_removable = is_always or (not is_testable and has_one_caller(trace, event))
    if isinstance(arguments[0].value, ir.Literal) and is_removable and not is_optional:
        edits = build.remove_argument(call, *arguments)
        return build.make_fix(
            f"remove `{conflicts[0]}`", edits, safe=is_always and cause == "sampler"
        )
    if sampler is None or not is_testable:
        return None
    old, test = arguments[0].value, f"{sampler.text} is None"
    text = test if isinstance(old, ir.Literal) else f"{build.operand(old, 'and')} and {test}"
    return build.make_fix("shuffle only without a sampler", build.replace(old, text), safe=True)
