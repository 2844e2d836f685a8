"""Find the `/` that made a float of what had to stay a whole number."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import is_floating, presumed
from torchlint.domain.values import Const, Value, number_kind
from torchlint.facts.provenance import KEEPS_VALUES, origin, roots
from torchlint.facts.trace import Trace


def true_division(value: Value, trace: Trace) -> Event | None:
    """The division of whole numbers that the value comes from."""
    if isinstance(value, Const):
        found = [each for each in trace.find("operator.truediv") if each.result is value]
    else:
        found = [event for each in roots(value, KEEPS_VALUES) if (event := origin(each))]
    if len({each.node for each in found}) != 1 or found[0].name not in ("div", "truediv"):
        return None
    return None if any(map(_is_float, list(found[0].args.values())[:2])) else found[0]


def _is_float(value: Value) -> bool:
    like = presumed(value)
    return is_floating(like.dtype) if like else number_kind(value) == "float"
