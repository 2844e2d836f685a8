"""State dicts, and saving and loading them.

What a file holds stays unknown here, because another run may have written it. The events keep
what is needed to pair a load with the saves of the same path.
"""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.tensors import current
from torchlint.domain.values import NONE, Container, Items, Reason, Symbol, Value, content
from torchlint.libraries.pytorch.nn.module import MODULE, convert, is_module

STATE_DICT, LOAD_STATE_DICT = f"{MODULE}.state_dict", f"{MODULE}.load_state_dict"
SAVE, LOAD = "torch.save", "torch.load"
CONTENTS = "contents"  # the key of `Event.args` for a frozen copy of what is saved or restored
DICT = ("<dict>",)  # the `fields` of the `Items` of a frozen dict, which holds its pairs
_MAX_DEPTH = 6


def _frozen(value: Value, depth: int = 0) -> Value:
    value = current(value)
    if depth > _MAX_DEPTH or not isinstance(value, (Items, Container)):
        return value
    items = value if isinstance(value, Items) else content(value)
    fields = DICT if isinstance(value, Container) and value.kind == "dict" else ()
    parts = tuple(_frozen(each, depth + 1) for each in items.values)
    return Items(parts, items.exact, fields=fields, node=value.node)


@LIBRARY.row(SAVE, "obj, f")
def _save(call: Call) -> Value:
    call.event.args[CONTENTS] = _frozen(call["obj"])
    return NONE


@LIBRARY.row(LOAD, "f, map_location=None, pickle_module=None, *, weights_only=None")
@LIBRARY.row(STATE_DICT, "self")
def _unknown_mapping(call: Call) -> Value:
    return Symbol(Reason.CALL, origin=call.event)


@LIBRARY.row(LOAD_STATE_DICT, "self, state_dict, strict=True, assign=False")
def _load_state_dict(call: Call) -> Value:
    call.event.args[CONTENTS] = _frozen(call["state_dict"])
    if "assign" in call.event.given and is_module(
        call.receiver
    ):  # it takes the tensors as they are
        convert(call.host, call.owner, {"device": None, "dtype": None})
    return Symbol(Reason.CALL, origin=call.event)


def _of_unknown(op: str) -> Transfer:
    def transfer(call: Call) -> Value:
        if is_module(call.receiver):
            call.event.op = op
        return LIBRARY.rows[op].transfer(call)

    return transfer


for _op in (STATE_DICT, LOAD_STATE_DICT):
    LIBRARY.add(_op.replace(MODULE, "?"), LIBRARY.rows[_op].signature, _of_unknown(_op))
