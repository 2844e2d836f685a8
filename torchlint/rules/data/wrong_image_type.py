from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.vision.transforms import WRONG_IMAGE_TYPE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later


@rule(
    "TL613",
    "wrong-image-type",
    Severity.ERROR,
    on=WRONG_IMAGE_TYPE,
    remedy="use `ToTensor` once, before `Normalize`; turn an array into an image or tensor first",
    symptom=raises_later("should be (a )?(PIL|Tensor)|Unexpected type", "type"),
)
def wrong_image_type(event: Event, trace: Trace) -> Iterator[Finding]:
    """A torchvision transform gets a type of image that it does not take.

    `Normalize` needs a tensor, `ToTensor` needs anything but a tensor, and `Resize` and the crops
    do not take NumPy arrays.

    ## Bad
    ```python
    from PIL import Image
    from torchvision import transforms

    prepare = transforms.Compose([transforms.Normalize(0.5, 0.5), transforms.ToTensor()])
    pixels = prepare(Image.open("cat.png"))
    ```

    ## Good
    ```python
    from PIL import Image
    from torchvision import transforms

    prepare = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.5)])
    pixels = prepare(Image.open("cat.png"))
    ```
    """
    if event.fault:
        transform, facts = event.receiver, event.fault.facts
        name, node = event.name, event.node
        if name == "__call__" and isinstance(transform, Instance):
            name, node = transform.class_name, transform.node
        yield Finding(
            node,
            f"`{name}` takes {facts['takes']}, but gets {facts['gets']}",
            event,
            () if node is event.node else (Step(event.node, "it is applied here"),),
        )
