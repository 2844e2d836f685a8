"""What a typed constructor such as `torch.FloatTensor` is given."""

from torchlint.domain.events import Event
from torchlint.domain.values import Items, Value, as_text
from torchlint.syntax import ir


def constructor_name(event: Event) -> str:
    return (as_text(event["type"]) or "").removeprefix("torch.")


def sole_argument(event: Event) -> Value | None:
    given = event["args"]
    return given.values[0] if isinstance(given, Items) and given.count == 1 else None


def is_sample(event: Event) -> bool:
    """An element that `__getitem__` picks is data for every caller, and never meant as a size."""
    written, function = event.given.get("args"), event.region.function
    is_element = isinstance(written, ir.Subscript) and written.index.text in event.region.parameters
    return is_element and function is not None and function.node.name == "__getitem__"


def unknown_sample(event: Event) -> ir.Node | None:
    """The argument, if it is a sample of unknown type."""
    return event.given["args"] if as_text(event["form"]) == "unknown" and is_sample(event) else None
