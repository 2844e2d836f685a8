"""Classes that derive from `dict`, and dicts whose keys are attributes."""

from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Passed, mapping_of
from torchlint.domain.slots import BY_ATTRIBUTE, DICT_CLASS, FROM_FILE
from torchlint.domain.values import NONE, Api, Container, Items, Value, content, pairs

_METHODS = {
    "__init__": "dict.update",
    "__getitem__": "operator.getitem",
    "__setitem__": "operator.setitem",
    "__delitem__": "dict.pop",
    "__iter__": "dict.keys",
    "__len__": "len",
    **{
        each: f"dict.{each}"
        for each in "get pop setdefault update keys values items copy clear".split()
    },
}
_ATTRIBUTE_DICTS = """
    easydict.EasyDict munch.Munch munch.munchify munch.Munch.fromDict box.Box addict.Dict
    attrdict.AttrDict dotmap.DotMap ml_collections.ConfigDict ml_collections.config_dict.ConfigDict
"""
_MAX_NESTING = 12


def _on_entries(function: str) -> Transfer:
    def transfer(call: Call) -> Value:
        entries = mapping_of(call.receiver) or call.unknown()
        return call.host.call(Api(function), call.rest.after(Passed(entries)), call.node)

    return transfer


def copied(call: Call, value: Value, *, by_attribute: bool, depth: int = 0) -> Value:
    """A copy of nested dicts and lists, in which keys are attributes or are not."""
    held = mapping_of(value) or value
    if not isinstance(held, Container) or held.kind not in ("dict", "list"):
        return value
    if depth > _MAX_NESTING:
        return call.unknown()

    def part(each: Value) -> Value:
        return copied(call, each, by_attribute=by_attribute, depth=depth + 1)

    if held.kind == "dict":
        values = tuple(Items((key, part(each))) for key, each in pairs(held))
        made = call.container("dict", Items(values, content(held).exact))
        made.slots.update({BY_ATTRIBUTE: NONE} if by_attribute else {})
    else:
        parts = tuple(map(part, content(held).values))
        made = call.container("list", Items(parts, content(held).exact))
    if FROM_FILE in held.slots:
        made.slots[FROM_FILE], made.node = NONE, held.node
    return made


@LIBRARY.row(_ATTRIBUTE_DICTS, "", keeps_choices=True)
def _attribute_dict(call: Call) -> Value:
    given = call.event.passed
    plain = call.host.call(Api("dict"), given, call.node) if given else NONE
    return copied(call, plain, by_attribute=True)


LIBRARY.bases[DICT_CLASS] = None
LIBRARY.as_base.update(dict.fromkeys(("dict", "collections.OrderedDict"), DICT_CLASS))
for _name, _function in _METHODS.items():
    LIBRARY.add(f"{DICT_CLASS}.{_name}", "self", _on_entries(_function), keeps_choices=True)
for _name in ("__init__", "__getitem__", "__setitem__", "__delitem__"):
    LIBRARY.rows[f"dict.{_name}"] = LIBRARY.rows[f"{DICT_CLASS}.{_name}"]
