from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.library import LIBRARY
from torchlint.domain.values import Api, Value, items_of
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.vision.datasets import DATASETS
from torchlint.libraries.pytorch.vision.transforms import PACKAGE, V2
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_COMPOSE = (f"{PACKAGE}.Compose", f"{V2}.Compose")
_NEEDS_NO_ARGUMENTS = ("ToTensor", "ToPILImage", "RandomHorizontalFlip", "RandomVerticalFlip")


@rule(
    "TL615",
    "transform-not-instantiated",
    Severity.ERROR,
    on=(*_COMPOSE, *DATASETS),
    remedy="make an instance where the class is named, with the arguments that it needs",
    symptom=raises_later(r"TypeError: .*(__init__|takes no arguments|torchvision)"),
)
def transform_not_instantiated(event: Event, trace: Trace) -> Iterator[Finding]:
    """A torchvision transform is given as a class, without its parentheses.

    Each image is then passed to the constructor, and is never transformed.

    ## Bad
    ```python
    from torchvision import datasets, transforms

    digits = datasets.MNIST("data", transform=transforms.ToTensor)
    ```

    ## Good
    ```python
    from torchvision import datasets, transforms

    digits = datasets.MNIST("data", transform=transforms.ToTensor())
    ```
    """
    for step, node in _steps(event):
        if node and isinstance(step, Api) and step.name in LIBRARY.bases:
            name = step.name.removeprefix(f"{V2}.").removeprefix(f"{PACKAGE}.")
            # A variable may hold an instance for another caller.
            is_named = isinstance(node, (ir.Name, ir.Attribute)) and _names_class(trace, node, name)
            edits = build.append(node, "()") if is_named and name in _NEEDS_NO_ARGUMENTS else None
            if name != step.name:
                fix = build.make_fix("make an instance", edits, safe=True)
                yield Finding(
                    node, f"`{node.text}` is the class, and not a transform", event, fix=fix
                )


def _names_class(trace: Trace, node: ir.Name | ir.Attribute, name: str) -> bool:
    names = names_in(trace.module)
    is_starred = node.text == name and names.scope_at(node).owner(name) is None
    return is_starred or names.dotted(node) is not None


def _steps(event: Event) -> list[tuple[Value, ir.Node | None]]:
    if event.op not in _COMPOSE:
        return [(event["transform"], event.given.get("transform"))]
    steps, written = items_of(event["transforms"]), event.given.get("transforms")
    if steps and isinstance(written, ir.Display) and steps.count == len(written.items):
        return list(zip(steps.values, written.items, strict=False))
    return []
