"""The fix that turns a plain attribute into a buffer."""

from torchlint.domain.events import Event
from torchlint.domain.join import members
from torchlint.domain.objects import Class
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import MISSING, NONE, Api, Symbol, as_text, kind_of
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.module import MODULE, is_module
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


def _is_refused(trace: Trace, kept: Event) -> bool:
    """A buffer needs a name that is free and is not mangled, and then holds only tensors."""
    owner, name = kept["owner"], as_text(kept["name"]) or ""
    lineage = getattr(owner, "lineage", ())
    is_taken = any(isinstance(each, Class) and name in each.slots for each in lineage)
    is_early = not any(e.receiver is owner for e in trace.find(MODULE) if e.index < kept.index)
    is_early &= Api(MODULE) in lineage[1:2]
    stores = (each for each in trace.assignments_to(name) if is_module(each["owner"]))
    values = (value for each in stores for value in members(each["value"]) if value != NONE)
    holds_other = any(kind_of(each) or not isinstance(each, (Tensor, Symbol)) for each in values)
    return is_taken or is_early or holds_other or name.startswith("__")


def register_buffer(trace: Trace, kept: Event, tensor: Tensor) -> Fix | None:
    if tensor.requires_grad or kept["previous"] is not MISSING or _is_refused(trace, kept):
        return None
    match kept.node, ancestors(trace.module, kept.node)[:1]:
        case ir.Attribute() as target, [ir.Assign(targets=[_], value=ir.Node() as value) as whole]:
            opening = f'{target.value.text}.register_buffer("{target.name}", '
            is_bare = whole.end == value.end and "(" not in whole.text[: value.start - whole.start]
            return build.make_fix(
                "register it as a buffer",
                build.splice(whole, whole.start, value.start, opening) if is_bare else None,
                build.insert(whole, whole.end, ", persistent=False)"),
                safe=False,
            )
    return None
