"""Fixes that make a module know of its layers and parameters."""

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor, is_integral
from torchlint.domain.values import FALSE, Const, Container, Value, as_text, kind_of, pairs
from torchlint.facts.bindings import binds, reads_of
from torchlint.facts.modules.instances import as_module
from torchlint.facts.order import during
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, identity
from torchlint.facts.training.updates import identities, steps_in
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.freezing import FLAG
from torchlint.fixes.imports import spell
from torchlint.libraries.pytorch.autograd import SET_REQUIRES_GRAD
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

# A key becomes an attribute, so it may not be one already.
RESERVED_KEYS = frozenset(
    """T_destination add_module apply bfloat16 buffers call_super_init children clear compile copy
    cpu cuda double dump_patches eval extra_repr float forward fromkeys get get_buffer
    get_extra_state get_parameter get_submodule half ipu items keys load_state_dict modules mtia
    named_buffers named_children named_modules named_parameters parameters pop popitem
    requires_grad_ set_extra_state set_submodule setdefault share_memory state_dict to to_empty
    train training type update values xpu zero_grad""".split()
)
_SHARED_METHODS = ("append", "extend", "items", "keys", "values", "update")


def is_refused_key(key: str) -> bool:
    return not key or "." in key or key in RESERVED_KEYS or key.startswith(("_", "register_"))


def has_refused_key(holder: Value) -> bool:
    is_dict = isinstance(holder, Container) and holder.kind == "dict"
    keys = [key for key, _ in pairs(holder)] if isinstance(holder, Container) and is_dict else []
    return any(
        kind_of(key) != "str" or (isinstance(key, Const) and is_refused_key(str(key.value)))
        for key in keys
    )


def register(trace: Trace, store: Event, holder: Value, elements: list[Value]) -> Fix | None:
    if all(map(as_module, elements)):
        family = "Module"
    elif all(isinstance(each, Tensor) and each.is_parameter for each in elements):
        family = "Parameter"
    else:
        return None
    if not isinstance(holder, Container) or has_refused_key(holder) or _needs_plain(trace, store):
        return None
    name = family + ("Dict" if holder.kind == "dict" else "List")
    match ancestors(trace.module, store.node):
        case [ir.Assign(targets=[_], annotation=None, value=ir.Node() as value), *_]:
            spelling = spell(trace.module, value, f"torch.nn.{name}")
            if spelling is None:
                return None
            if value.text in ("[]", "{}", "list()", "dict()"):
                edits = build.replace(value, f"{spelling.text}()")
            elif isinstance(value, (ir.Display, ir.DictDisplay, ir.Comprehension)):
                edits = build.wrap(value, f"{spelling.text}(", ")")
            else:
                return None  # it may be filled later, through its other name
            return build.make_fix(f"use `{name}`", edits, spelling.edits, safe=False)
    return None


def _needs_plain(trace: Trace, store: Event) -> bool:
    """Whether it is set before the module is started, or used as only a list or a dict can be."""
    if any(
        each.receiver is store["owner"]
        for each in during(trace.find(MODULE), store.index, store.region.stop)
    ):
        return True
    users = (ancestors(trace.module, each)[0] for each in reads_of(trace.module, store.node))
    return any(
        (isinstance(each, ir.Binary) and each.operator not in ("in", "not in", "is", "is not"))
        or (isinstance(each, ir.Attribute) and each.name not in _SHARED_METHODS)
        for each in users
    )


def _is_computed_anew(module: ir.Module, target: ir.Node) -> bool:
    """As by `self.w = self.w / 2`, in a method of the class that the run may not have reached."""
    cls = next((each for each in ancestors(module, target) if isinstance(each, ir.Class)), None)
    statements = (each for each in ir.walk(cls) if isinstance(each, ir.Assign)) if cls else ()
    return any(isinstance(e.value, ir.Binary) and binds(e, target.text) for e in statements)


def _is_frozen(trace: Trace, old: Value, store: Event) -> bool:
    if not isinstance(old, Tensor) or not old.is_parameter:
        return False
    earlier = during(trace.find(SET_REQUIRES_GRAD), 0, store.index)
    flags = [each[FLAG] for each in earlier if identity(each.receiver) is old.identity]
    return flags[-1] == FALSE if flags else old.requires_grad is False


def wrap_in_parameter(trace: Trace, event: Event) -> Fix | None:
    """Not for integers, or where a plain tensor is assigned to the same attribute elsewhere."""
    target, owner = event.node, event["owner"]
    others = (
        each
        for each in trace.assignments_to(as_text(event["name"]) or "")
        if each["owner"] is owner
    )
    is_replaced = any(
        each.node is not target
        and isinstance(new := each["value"], Tensor)
        and not new.is_parameter
        for each in others
    )
    is_replaced |= _is_computed_anew(trace.module, target)
    if is_replaced or is_integral(getattr(event["value"], "dtype", None)):
        return None
    old = event["previous"]
    if isinstance(old, Tensor) and any(old.identity in identities(e) for e in steps_in(trace)):
        return None  # the optimizer would keep the old one
    is_frozen = _is_frozen(trace, old, event)
    match ancestors(trace.module, target):
        case [ir.Assign(targets=[_], value=ir.Call() | ir.Name() as value), *_]:
            if spelling := spell(trace.module, value, "torch.nn.Parameter"):
                edits = build.wrap(
                    value, f"{spelling.text}(", ", requires_grad=False" * is_frozen + ")"
                )
                return build.make_fix("make it a `Parameter`", edits, spelling.edits, safe=False)
    return None


def convert_the_data(steps: list[Event]) -> Fix | None:
    """`nn.Parameter(data).to(device)` becomes `nn.Parameter(data.to(device))`."""
    made = origin(steps[0].receiver)
    whole, data = steps[-1].node, made.given.get("data") if made else None
    if not (made and data) or whole.start != made.node.start or not isinstance(whole, ir.Call):
        return None
    suffix = whole.source.text[made.node.end : whole.end]
    if not suffix.startswith("."):
        return None
    removal = build.splice(whole, made.node.end, whole.end, "")
    return build.make_fix("do it to the data", build.append(data, suffix), removal, safe=False)
