"""Dataclasses, and named tuples that are written as classes."""

from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Class, Instance, Passed, Wrapped
from torchlint.domain.values import FALSE, NONE, Api, Const, Items, Reason, Symbol, Value

_FIELD = "field"  # the kind of the `Wrapped` that `dataclasses.field` gives
_DECLARED = "<field>"  # starts the slot in which a class keeps that
_MAX_NESTING = 6


def is_record(cls: Value) -> bool:
    return isinstance(cls, Class) and cls.record_fields is not None


def _declared(cls: Class, name: str) -> dict[str, Passed]:
    """The arguments of a field's `field(...)`, or its plain default as `default`."""
    for each in (cls, *cls.lineage):
        held = each.slots if isinstance(each, Class) else {}
        if isinstance(field := held.get(_DECLARED + name), Wrapped) and field.arguments:
            return field.arguments.keywords
        if name in held:
            return {"default": Passed(held[name])}
    return {}


def default_of(call: Call, cls: Class, name: str) -> Value | None:
    declared = _declared(cls, name)
    if factory := declared.get("default_factory") or declared.get("factory"):
        return call.invoke(factory.value)
    return declared["default"].value if "default" in declared else None


def parameters_of(cls: Class) -> list[str]:
    fields = cls.record_fields or ()
    return [each for each in fields if _declared(cls, each).get("init", (None,))[0] != FALSE]


@LIBRARY.row("dataclasses.dataclass attr.s attrs.define pydantic.dataclasses.dataclass", "cls=None")
def _dataclass(call: Call) -> Value:
    cls = call["cls"]
    if not isinstance(cls, Class):
        return Api("dataclasses.dataclass")
    cls.record_fields = cls.declared_fields()
    for name in cls.record_fields:
        if isinstance(field := cls.slots.get(name), Wrapped) and field.kind == _FIELD:
            cls.slots[_DECLARED + name] = cls.slots.pop(name)
            if default := _declared(cls, name).get("default"):
                cls.slots[name] = default.value
    return cls


@LIBRARY.row("<record>", "self", keeps_choices=True)
def _fill(call: Call) -> Value:
    """The constructor that the decorator writes."""
    instance, passed = call.receiver, call.rest
    assert isinstance(instance, Instance)
    records = [each for each in instance.lineage if isinstance(each, Class) and is_record(each)]
    cls = next((each for each in records if "__init__" not in each.slots), records[0])
    given = dict(zip(parameters_of(cls), passed.positional, strict=False)) | passed.keywords
    fields = cls.record_fields or ()
    for name in fields:
        value = given[name].value if name in given else None
        value = value or (None if passed.open else default_of(call, cls, name))
        call.store.write(instance, name, value or Symbol(Reason.PARAMETER, name=name))
    if instance.is_a("typing.NamedTuple"):
        return Items(tuple(instance.slots[name] for name in fields), fields=fields, node=call.node)
    if finish := call.host.method(instance, "__post_init__"):
        call.invoke(finish)
    return instance


@LIBRARY.row("dataclasses.replace", "record", keeps_choices=True)
def _replace(call: Call) -> Value:
    record, changes = call.receiver, call.rest
    if not isinstance(record, Instance) or not isinstance(record.cls, Class) or changes.open:
        return call.unknown()
    names = (each for each in parameters_of(record.cls) if each in record.slots)
    kept = {name: Passed(call.store.view(record.slots[name])) for name in names}
    return call.host.call(record.cls, Arguments([], kept | changes.keywords), call.node)


def as_dict(call: Call, value: Value, depth: int = 0) -> Value:
    """A record, and those that it holds, as dicts."""
    if not isinstance(value, Instance) or not isinstance(value.cls, Class):
        return value
    if value.cls.record_fields is None or depth > _MAX_NESTING:
        return value
    held = ((name, value.slots.get(name, call.unknown())) for name in value.cls.record_fields)
    entries = (Items((Const(name), as_dict(call, each, depth + 1))) for name, each in held)
    return call.container("dict", Items(tuple(entries)))


@LIBRARY.row("dataclasses.fields", "record")
def _fields(call: Call) -> Value:
    cls = getattr(call.receiver, "cls", call.receiver)
    if not isinstance(cls, Class) or cls.record_fields is None:
        return call.unknown()
    return Items(
        tuple(call.instance("dataclasses.Field", name=Const(n)) for n in cls.record_fields)
    )


@LIBRARY.row("dataclasses.asdict", "record")
def _as_dict(call: Call) -> Value:
    made = as_dict(call, call.receiver)
    return call.unknown("dict") if made is call.receiver else made


@LIBRARY.row("tuple._replace", "self", keeps_choices=True)
def _replace_in_tuple(call: Call) -> Value:
    record, changes = call.receiver, call.rest.keywords
    if not isinstance(record, Items) or not record.fields or call.rest.open:
        return call.unknown()
    named = zip(record.fields, record.values, strict=False)
    values = (changes[name].value if name in changes else old for name, old in named)
    return Items(tuple(values), fields=record.fields, node=call.node)


@LIBRARY.row("tuple._asdict", "self")
def _tuple_as_dict(call: Call) -> Value:
    record = call.receiver
    if not isinstance(record, Items) or not record.fields:
        return call.unknown("dict")
    entries = zip(map(Const, record.fields), record.values, strict=False)
    return call.container("dict", Items(tuple(map(Items, entries))))


LIBRARY.add(
    "dataclasses.field attr.ib attrs.field",
    "",
    lambda call: Wrapped(_FIELD, NONE, call.event.passed),
    keeps_choices=True,
)
