from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import NONE, Class, Instance
from torchlint.facts.bindings import is_looked_up
from torchlint.facts.callers import is_in_script
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.data import ITERABLE_DATASET, LOADER, RANDOM_SPLIT
from torchlint.rules.data.project_datasets import classes_of, methods_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later


@rule(
    "TL601",
    "incomplete-dataset",
    Severity.ERROR,
    on=(LOADER, RANDOM_SPLIT),
    remedy="define the missing method",
    symptom=raises_later("has no len|NotImplementedError|not subscriptable|abstract class"),
)
def incomplete_dataset(event: Event, trace: Trace) -> Iterator[Finding]:
    """A dataset lacks `__len__` or `__getitem__`.

    A loader asks its dataset for the length, and then for each item. It can do without the length
    only when a sampler of your own supplies the indices.

    ## Bad
    ```python
    from torch.utils.data import DataLoader, Dataset


    class Squares(Dataset):
        def __getitem__(self, index):
            return index * index


    print(list(DataLoader(Squares(), batch_size=4)))
    ```

    ## Good
    ```python
    from torch.utils.data import DataLoader, Dataset


    class Squares(Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return index * index


    print(list(DataLoader(Squares(), batch_size=4)))
    ```
    """
    dataset = event["dataset"]
    classes = classes_of(dataset)
    if not classes or not isinstance(dataset, Instance):
        return
    defined = {name for each in classes for name in each.slots}
    needed = ["__getitem__"] * ("__getitems__" not in defined)
    if all(event.args.get(each, NONE) == NONE for each in ("sampler", "batch_sampler")):
        needed.insert(0, "__len__")
    if dataset.is_a(ITERABLE_DATASET):
        needed = ["__iter__"]
    for name in [each for each in needed if each not in defined][:1]:
        definition = classes[0].node
        yield Finding(
            event.given.get("dataset") or event.node,
            f"`{definition.name}` ({where(definition)}) has no `{name}`, which a loader needs",
            event,
            (Step(definition, "the class is defined here"),),
            _respell(trace, event, classes, name),
            f"define `{name}` in `{definition.name}`",
        )


def _respell(trace: Trace, event: Event, classes: list[Class], name: str) -> Fix | None:
    """`_len_` and `__get_item__` were meant to be the special method."""
    letters = name.strip("_")
    for method in methods_of(classes):
        is_near = method.name.replace("_", "").lower() in (letters, f"{letters}gth")
        if (
            is_near
            and method.source is trace.module.source
            and not method.decorators
            and len(method.parameters) == 1 + (name == "__getitem__")
            and not is_looked_up(trace.module, method.name)
        ):
            start = method.source.text.index(
                method.name, method.source.text.index("def", method.start) + 3
            )
            edits = build.splice(method, start, start + len(method.name), name)
            # Other files may call a method with an ordinary name, such as `length`.
            is_slip = method.name[0] == method.name[-1] == "_"
            is_proven = is_slip and is_in_script(trace, event)
            return build.make_fix(f"rename `{method.name}` to `{name}`", edits, safe=is_proven)
    return None
