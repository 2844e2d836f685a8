"""Which of torch's classes a method call goes to, by what the model saw of its receiver."""

import re
from collections.abc import Iterable

from torchlint.domain.events import UNKNOWN_CALL
from torchlint.domain.join import members
from torchlint.domain.objects import Class, Instance
from torchlint.domain.tensors import Array, Tensor, presumed
from torchlint.domain.values import Api, Symbol, Value
from torchlint.facts.caller_inputs import is_known_tensor, keeps_type
from torchlint.facts.provenance import method_of, origin
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.versions.status import CLASSES
from torchlint.libraries.pytorch.versions.table import lookup
from torchlint.syntax import ir

TENSOR = "torch.Tensor"
# No other library has a method of these names, so the receiver need not be known.
_UNMISTAKABLE = frozenset(
    {"symeig", "btrifact", "btrisolve", "gesv", "gels", "potrf", "potri", "potrs", "trtrs"}
    | {"masked_copy_", "reinforce", "add_", "sub_", "addcmul", "addcmul_", "addcdiv", "addcdiv_"}
    | {"addmm", "addmm_", "baddbmm", "baddbmm_", "addbmm_", "addmv_", "addr_"}
)


def class_called(method: ir.Attribute, call: ir.Call, receivers: Iterable[Value]) -> str | None:
    """One of `CLASSES`, if every receiver has its method from there."""
    seen = [each for value in receivers for each in members(value)]
    owners = {_owner(each, method) for each in seen}
    if len(owners) == 1 and None not in owners:
        return owners.pop()
    is_other = any(isinstance(each, (Instance, Class, Array)) for each in seen)
    return TENSOR if _is_unmistakable(method, call) and not is_other else None


def is_certain(trace: Trace, call: ir.Call) -> bool:
    """Whether a method is torch's own for every caller, and not by its name alone."""
    seen = [each for value in trace.receivers.get(call, ()) for each in members(value)]
    is_known = all(is_known_tensor(each) or isinstance(each, Instance) for each in seen)
    receiver = call.callee.value if isinstance(call.callee, ir.Attribute) else call.callee
    return bool(seen) and is_known and keeps_type(trace, receiver)


def _owner(receiver: Value, method: ir.Attribute) -> str | None:
    if isinstance(receiver, Tensor):
        is_stock = lookup(f"{TENSOR}.{method.name}")
        may_be_subclass = not is_stock and f"def {method.name}(" in method.source.text
        return None if _only_acts_like_one(receiver) or may_be_subclass else TENSOR
    if not isinstance(receiver, Instance) or method.value.text == "self":  # may be a subclass
        return None
    owner = next((each for each in CLASSES if receiver.is_a(each)), None)
    stored = receiver.slots.get(method.name)
    is_unset = isinstance(stored, Symbol) and stored.name == method.name and not stored.kind
    if owner is None or not (stored is None or is_unset):
        return None
    texts = {method.source.text}
    for cls in receiver.lineage:
        if isinstance(cls, Class) and not cls.slots.keys() & {method.name, "__getattr__"}:
            texts.add(cls.node.source.text)
        elif not (isinstance(cls, Api) and cls.name.startswith("torch.")):
            return None
    is_assigned = stored and any(re.search(rf"\.{method.name} *[:=][^=]", text) for text in texts)
    return None if is_assigned else owner


def _is_unmistakable(method: ir.Attribute, call: ir.Call) -> bool:
    name, text = method.name, method.source.text
    is_old_cuda = name == "cuda" and call.keyword("device_id")
    if name in _UNMISTAKABLE or is_old_cuda or (name == "multinomial" and not call.arguments):
        return "torch" in text and f"def {name}(" not in text and method.value.text != "self"
    return False


def _only_acts_like_one(tensor: Tensor) -> bool:
    """An unknown object that has a tensor's methods, or what those give, may have its own class."""
    value: Value = tensor
    while (made := origin(value)) and made.op != UNKNOWN_CALL and method_of(made):
        value = made.receiver
    is_unknown = isinstance(identity(value), Symbol) and (made is None or made.op == UNKNOWN_CALL)
    return tensor.is_inferred or (is_unknown and not getattr(presumed(value), "device", None))
