"""Enumerations. Each member is an instance with its `name` and `value`."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Bound, Class, Function, Instance, Wrapped
from torchlint.domain.slots import CONTENT
from torchlint.domain.values import Api, Const, Items, Value, as_int, as_text, content

_ENUM, _AUTO = "enum.Enum", Api("<enum.auto>")
_LIKE_THEIR_VALUES = frozenset(map(Api, ("enum.IntEnum", "enum.StrEnum", "str", "int")))
_OF_TEXTS = ("strip", "lower", "upper", "startswith", "endswith", "split", "replace")


def is_member(value: Value) -> bool:
    return isinstance(value, Instance) and value.is_a(_ENUM)


def _compared(value: Value) -> Value:
    is_mixed = isinstance(value, Instance) and not _LIKE_THEIR_VALUES.isdisjoint(value.lineage)
    return value.slots["value"] if isinstance(value, Instance) and is_mixed else value


def compare_members(left: Value, right: Value) -> bool | None:
    """Whether two values are equal, if one is a member and the other is known."""
    if not (is_member(left) or is_member(right)):
        return None
    sides = [_compared(each) if is_member(each) else each for each in (left, right)]
    is_known = all(isinstance(each, Const) or is_member(each) for each in sides)
    return sides[0] == sides[1] if is_known else None


def _make_members(cls: Class) -> None:
    if Api(_ENUM) not in cls.lineage:
        return
    members: dict[Value, Instance] = {}
    number = 0
    for name, value in list(cls.slots.items()):
        if name.startswith("_") or isinstance(value, (Function, Wrapped)):
            continue
        if value == _AUTO:
            value = Const(name.lower() if Api("enum.StrEnum") in cls.lineage else number + 1)
        number = as_int(value) or number
        if value not in members:  # else it is another name for an earlier member
            members[value] = Instance((cls, *cls.lineage), cls.node)
            members[value].slots.update(name=Const(name), value=value)
            if as_text(value) is not None and not _LIKE_THEIR_VALUES.isdisjoint(cls.lineage):
                own = (each for each in _OF_TEXTS if each not in cls.slots)
                members[value].slots.update({e: Bound(Api(f"str.{e}"), value) for e in own})
        cls.slots[name] = members[value]
    cls.slots[CONTENT] = Items(tuple(members.values()))


@LIBRARY.row(f"{_ENUM}.<construct>", "cls, value")
def _by_value(call: Call) -> Value:
    for each in content(call.owner).values:
        if isinstance(each, Instance) and call["value"] in (each, each.slots.get("value")):
            return each
    return call.unknown()


@LIBRARY.row(f"{_ENUM}.__class_getitem__", "cls, name")
def _by_name(call: Call) -> Value:
    found = call.owner.slots.get(call.text("name") or "")
    return found if found and is_member(found) else call.unknown()


LIBRARY.bases[_ENUM] = None
for _name in ("enum.IntEnum", "enum.StrEnum"):
    LIBRARY.bases[_name] = _ENUM
LIBRARY.add("enum.auto", "", lambda _: _AUTO)
LIBRARY.add("enum.unique", "cls", lambda call: call.receiver)
LIBRARY.on_class.append(_make_members)
