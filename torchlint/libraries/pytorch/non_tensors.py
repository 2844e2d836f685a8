"""A tensor's methods and attributes, asked of a tuple, a list or `None`."""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.tensors import data_in, presumed
from torchlint.domain.values import Items, Value
from torchlint.libraries.pytorch.operands import NOT_A_TENSOR

VALUES_AND_INDICES = ("values", "indices")  # of `max(dim)`, `sort` and their kin
# Other named tuples may have methods of their own.
_PLAIN_FIELDS = ((), VALUES_AND_INDICES, ("logits", "aux_logits"))

_MEMBERS = """
    shape size dim ndim dtype device data T t to cuda cpu float double half long int bool type
    type_as view view_as reshape flatten squeeze unsqueeze permute transpose contiguous clone detach
    expand expand_as repeat chunk split gather masked_fill numpy item tolist backward requires_grad
    sum mean std norm max min argmax argmin topk softmax log_softmax sigmoid relu tanh exp log abs
    pow sqrt clamp round eq add sub mul div matmul mm bmm
"""


def _lacking(name: str) -> Transfer:
    def transfer(call: Call) -> Value:
        owner = call.receiver
        if hasattr(str, name) and not any(map(presumed, data_in([owner]))):
            return call.unknown()  # a text may be what is missing
        if not isinstance(owner, Items) or owner.fields in _PLAIN_FIELDS:
            call.fail(NOT_A_TENSOR, "self", attribute=name)
        return call.unknown()

    return transfer


for _name in _MEMBERS.split():
    for _type in ("tuple", "list", "NoneType"):
        LIBRARY.add(f"{_type}.{_name}", "self", _lacking(_name), is_property=True)
