"""Types, attributes by name, and copies."""

from dataclasses import replace

from torchlint.domain import guards
from torchlint.domain.assumptions import Assumption
from torchlint.domain.join import join, members, replacement
from torchlint.domain.library import LIBRARY, Call, type_name
from torchlint.domain.objects import Bound, Class, Function, Instance, Scope, Wrapped, mapping_of
from torchlint.domain.slots import BY_ATTRIBUTE, FROM_FILE, OWNER, PREFIX, VIEWED
from torchlint.domain.tensors import Array, Tensor, current
from torchlint.domain.values import (
    FALSE,
    NONE,
    NUMBER_KINDS,
    TRUE,
    Api,
    Cell,
    Choice,
    Const,
    Container,
    Items,
    Predicate,
    Reason,
    Symbol,
    Value,
    as_text,
    content,
    items_of,
    kind_of,
    number_kind,
    pairs,
)
from torchlint.libraries.stdlib.enums import is_member
from torchlint.libraries.stdlib.exact import entry

TYPE_OF = "type of"  # on the result of `type`: the value that was asked about
_PLAIN_TYPES = frozenset({"list", "tuple", "dict", "set", "str", "int", "float", "bool"})
_DATA_TYPES = _PLAIN_TYPES | {"torch.Tensor", "numpy.ndarray", "torch.device"}
_HOLD_THEIR_OWN_TYPES = ("PIL.", "pandas.", "scipy.", "pathlib.")
_PROTOCOLS = {
    "Iterable": ("list", "tuple", "dict", "set", "str"),
    "Sequence": ("list", "tuple", "str"),
    "Mapping": ("dict",),
}
_OF_PYTHON = ("collections.abc.", "typing.", "numbers.", "enum.", "types.", "functools.")
_OF_CODE = ("type", "partial", "FunctionType", "EnumMeta", "Number", "Real", "Integral")
_OF_SURE_KIND = (Reason.COMPUTED, Reason.PARAMETER)
_SUPERTYPES = {"bool": "int"}


def _is_code(value: Value) -> bool:
    """A class or a function. Another name of a library may stand for anything."""
    if isinstance(value, Api):
        return value.name in LIBRARY.bases or value.name in LIBRARY.rows
    return isinstance(value, (Class, Function, Bound)) or getattr(value, "kind", "") == "partial"


def _is_a_class(value: Value) -> bool:
    return isinstance(value, Class) or (isinstance(value, Api) and value.name in LIBRARY.bases)


def _test_of_code(value: Value, cls: Value, name: str | None) -> bool | None:
    """`isinstance`, where the value is code, or the class is one that only Python itself has."""
    kind = (
        (name or "").rpartition(".")[2]
        if (name or "").startswith(_OF_PYTHON) or name == "type"
        else ""
    )
    is_plain = isinstance(value, (Const, Items, Container, Tensor))
    if not is_plain and not _is_code(value):
        if isinstance(value, Instance) and kind == "Hashable" and is_member(value):
            return True
        is_known = isinstance(value, Instance) and LIBRARY.knows_all(value.lineage)
        return False if is_known and kind in _OF_CODE else None
    if kind in ("Number", "Real", "Integral"):
        return number_kind(value) in (("int", "bool") if kind == "Integral" else NUMBER_KINDS)
    answers = {
        "type": _is_a_class(value),
        "partial": isinstance(value, Wrapped),
        "FunctionType": isinstance(value, Function)
        or (isinstance(value, Api) and not _is_a_class(value)),
        "EnumMeta": isinstance(value, Class) and Api("enum.Enum") in value.lineage,
        "Callable": not is_plain,
        "Hashable": not isinstance(value, Container),
    }
    if kind in answers:
        return answers[kind]
    is_concrete = isinstance(cls, Class) or name in LIBRARY.bases or name in _DATA_TYPES
    is_plain_class = not isinstance(value, Class) or LIBRARY.knows_all(value.lineage)
    is_sequence = kind in ("Sequence", "Mapping", "Iterable") and not answers["EnumMeta"]
    return False if not is_plain and is_plain_class and (is_concrete or is_sequence) else None


def instance_test(value: Value, cls: Value) -> Value:
    if isinstance(value, Choice):
        tests = ((guard, instance_test(each, cls)) for guard, each in value.alternatives)
        return guards.condition(join(tests))
    if isinstance(cls, Items) and cls.exact:
        outcome: Value = FALSE
        for each in cls.values:
            outcome = guards.either(outcome, instance_test(value, each))
        return outcome
    name = LIBRARY.stands_for.get(cls.name, cls.name) if isinstance(cls, Api) else None
    protocol = _PROTOCOLS.get((name or "").removeprefix("collections.abc.").removeprefix("typing."))
    own_type = "dict" if mapping_of(value) else type_name(value)
    if (known := _test_of_code(value, cls, name)) is not None:
        return TRUE if known else FALSE
    if protocol and (own_type in _PLAIN_TYPES or value == NONE or number_kind(value)):
        return TRUE if own_type in protocol else FALSE
    if name == "dict" and isinstance(value, Cell) and mapping_of(value):
        is_plain = isinstance(value, Instance) or BY_ATTRIBUTE not in value.slots
        return TRUE if is_plain else Predicate("isinstance", (value, cls))
    if name == "list" and isinstance(value, Container) and BY_ATTRIBUTE in value.slots:
        return Predicate("isinstance", (value, cls))  # it may be a `ListConfig`
    if isinstance(value, Instance):
        if cls in value.lineage:
            return TRUE
        is_concrete = isinstance(cls, Class) or name in LIBRARY.bases or name in _DATA_TYPES
        is_concrete |= name == "torch.nn.Parameter"
        if is_concrete and LIBRARY.knows_all(value.lineage):
            return FALSE
    elif isinstance(value, Tensor) and value.is_inferred and name in ("tuple", "list", "dict"):
        return Predicate("isinstance", (value.identity, cls))  # the test belies its annotation
    elif not isinstance(value, (Symbol, Predicate, Api)) and (own := type_name(value)):
        if isinstance(value, Items) and value.fields and isinstance(cls, Class):
            return Predicate("isinstance", (value, cls))
        if name == "float" and isinstance(value, Array) and value.is_scalar is not False:
            return Predicate("isinstance", (value, cls))  # `np.float64` is one
        if name in (own, _SUPERTYPES.get(own, own)) and own != "numpy.ndarray":
            return TRUE
        if name and name.startswith(_HOLD_THEIR_OWN_TYPES) and own == "torch.Tensor":
            return FALSE
        if name != own and (isinstance(cls, Class) or name in _DATA_TYPES or name in LIBRARY.bases):
            return FALSE
    elif number_kind(value) and name == "torch.Tensor":
        return FALSE
    elif kind_of(value) == "module" and name == "torch.nn.Module":
        return TRUE
    elif isinstance(value, Symbol) and value.reason in _OF_SURE_KIND and name == value.kind:
        return TRUE if name else Predicate("isinstance", (value, cls))
    return Predicate("isinstance", (value, cls))


LIBRARY.add("isinstance", "value, cls", lambda call: instance_test(call["value"], call["cls"]))


@LIBRARY.row("callable", "value")
def _callable(call: Call) -> Value:
    value = call.receiver
    if _is_code(value) or (isinstance(value, Instance) and call.host.method(value, "__call__")):
        return TRUE
    return FALSE if isinstance(value, (Const, Items, Container)) else call.unknown("bool")


@LIBRARY.row("inspect.isclass", "value")
def _is_class(call: Call) -> Value:
    return instance_test(call.receiver, Api("type"))


@LIBRARY.row("issubclass", "cls, base")
def _is_subclass(call: Call) -> Value:
    cls, listed = call["cls"], items_of(call["base"]) or Items((call["base"],))
    lineage = (
        (cls, *cls.lineage)
        if isinstance(cls, Class)
        else LIBRARY.lineage(cls.name)
        if isinstance(cls, Api)
        else ()
    )
    if any(each in lineage for each in listed.values):
        return TRUE
    is_known = (
        lineage
        and LIBRARY.knows_all(lineage)
        and listed.exact
        and all(map(_is_a_class, listed.values))
    )
    return FALSE if is_known else call.unknown("bool")


@LIBRARY.row("importlib.import_module", "name")
def _import_module(call: Call) -> Value:
    name = call.text("name")
    return call.host.imported(name) if name and name[0] != "." else call.unknown()


@LIBRARY.row("type", "value", keeps_choices=True)
def _type(call: Call) -> Value:
    value = call["value"]
    if isinstance(value, Choice):
        classes = join((guard, _type_of(call, each)) for guard, each in value.alternatives)
        if isinstance(classes, Symbol):
            classes.slots[TYPE_OF] = value
        return classes
    return _type_of(call, value)


def _type_of(call: Call, value: Value) -> Value:
    if isinstance(value, Instance):
        return value.cls
    if (
        call.store.is_exact
        and (name := type_name(value)) in _PLAIN_TYPES
        and not isinstance(value, Symbol)
    ):
        return Api(name or "")
    cls = call.unknown()
    cls.slots[TYPE_OF] = value
    return cls


def type_test(left: Value, right: Value) -> Value | None:
    """`type(x) == C`, which is taken to ask what `isinstance` asks."""
    for asked, cls in ((left, right), (right, left)):
        is_class = isinstance(cls, (Api, Class, Items))
        if is_class and isinstance(asked, Symbol) and TYPE_OF in asked.slots:
            test = instance_test(asked.slots[TYPE_OF], cls)
            is_derived = getattr(asked.slots[TYPE_OF], "is_parameter", False)
            return None if is_derived and test == TRUE else test
    return None


def _has(call: Call, owner: Value, name: str) -> Value:
    if isinstance(owner, Instance) and name in owner.slots:
        is_placeholder = isinstance(owner.slots[name], Symbol) and not kind_of(owner.slots[name])
        if not is_placeholder:
            return TRUE
    if isinstance(owner, (Instance, Tensor)) and call.host.method(owner, name):
        return TRUE
    if isinstance(owner, Cell) and BY_ATTRIBUTE in owner.slots and (keys := mapping_of(owner)):
        if entry(keys, name):
            return TRUE
    elif isinstance(owner, Const):
        return TRUE if hasattr(owner.value, name) else FALSE
    if number_kind(owner) and not any(hasattr(each, name) for each in (int, float)):
        return FALSE
    if call.store.is_exact and (is_there := _has_in_this_run(owner, name)) is not None:
        return TRUE if is_there else FALSE
    return Predicate("hasattr", (owner, Const(name)))


def _has_in_this_run(owner: Value, name: str) -> bool | None:
    """A library is taken to be recent, and an object to have what it was seen to get."""
    if isinstance(owner, Api):
        return LIBRARY.knows(f"{owner.name}.{name}") or None
    if isinstance(owner, Scope):
        return name in owner.slots or (None if owner.stars else False)
    if isinstance(owner, Class):
        return any(name in getattr(each, "slots", ()) for each in (owner, *owner.lineage)) or None
    if not isinstance(owner, Instance) or not LIBRARY.knows_all(owner.lineage):
        return None
    is_dynamic = any("__getattr__" in getattr(each, "slots", ()) for each in owner.lineage)
    held = owner.slots.get(name)
    return (
        None
        if is_dynamic
        else held is not None and getattr(held, "reason", None) is not Reason.ATTRIBUTE
    )


@LIBRARY.row("hasattr", "owner, name")
def _hasattr(call: Call) -> Value:
    name = call.text("name")
    return _has(call, call["owner"], name) if name else call.unknown("bool")


@LIBRARY.row("getattr", "owner, name, default")
def _getattr(call: Call) -> Value:
    owner, key = call["owner"], call["name"]
    if isinstance(key, Symbol) and key.default is not None:
        # `getattr(optim, args.optimizer)` follows the default, so it fits no other value's path.
        call.store.doubt(Predicate("in", (key, key.default)), False, Assumption.PAIRED_CHOICES)
        key = key.default
    name = key.value if isinstance(key, Const) else None
    if not isinstance(name, str):
        return _some_attribute(call, owner)
    if "default" in call.event.given and (is_there := _has(call, owner, name)) in (TRUE, FALSE):
        return call.host.attribute(owner, name, call.node) if is_there == TRUE else call["default"]
    if "default" in call.event.given and not isinstance(owner, (Instance, Symbol)):
        return Symbol(Reason.ATTRIBUTE, name=name)
    return call.host.attribute(owner, name, call.node)


def _some_attribute(call: Call, owner: Value) -> Value:
    """It may be a method, so to call it is to hand the owner to unseen code."""
    attribute = Symbol(Reason.ATTRIBUTE, origin=call.event)
    if any(isinstance(each, Instance) for each in members(owner)):
        attribute.slots[OWNER] = owner
    return attribute


@LIBRARY.row("setattr", "owner, name, value", keeps_choices=True)
def _setattr(call: Call) -> Value:
    owner, name = call["owner"], call.text("name")
    for each in members(owner) if name is None else ():
        if isinstance(each, (Instance, Class)):
            forget_attributes(call, each, call["name"])
    # Under a name that nobody can read, it still counts as a part of the owner.
    call.host.set_attribute(owner, name or f"?{call.event.index}", call["value"], call.node)
    return NONE


@LIBRARY.row("delattr", "owner, name")
def _delattr(call: Call) -> Value:
    return call.invoke("setattr", call["owner"], call["name"], Symbol(Reason.UNBOUND))


def forget_attributes(call: Call, owner: Instance | Class, name: Value) -> None:
    """Those that an unknown name may spell."""
    prefix = as_text(name.slots.get(PREFIX, NONE)) if isinstance(name, Symbol) else None
    if isinstance(owner, Instance):
        held = owner.data()
    else:
        held = {k: v for k, v in owner.slots.items() if not isinstance(v, (Function, Wrapped))}
    for key, old in list(held.items()):
        if (
            key.isidentifier()
            and key.startswith(prefix or "")
            and key not in LIBRARY.own_attributes
        ):
            call.store.write(owner, key, replacement(old, key))


@LIBRARY.row("vars", "owner")
def _vars(call: Call) -> Value:
    view = call.unknown("dict")
    if isinstance(call["owner"], Instance):
        view.slots[VIEWED] = call["owner"]
    return view


def write_through(call: Call, name: Value) -> None:
    """A write to `vars(x)` is a write to `x`."""
    owner = call.owner.slots.get(VIEWED)
    if isinstance(owner, Instance):
        if text := as_text(name):
            call.store.write(owner, text, call.get("value"))
        else:
            forget_attributes(call, owner, name)


def update_through(call: Call) -> None:
    """As `write_through`, for `vars(x).update(...)`."""
    owner = call.owner.slots.get(VIEWED)
    if not isinstance(owner, Instance):
        return
    given = call.host.call(Api("dict"), call.rest, call.node)
    if not isinstance(given, Container) or not content(given).exact:
        forget_attributes(call, owner, NONE)
        return
    for key, value in pairs(given):
        call.store.write(owner, as_text(key) or "?", value)


@LIBRARY.row("unittest.mock.patch.object mock.patch.object", "target, attribute")
def _patch_object(call: Call) -> Value:
    target, name = call["target"], call["attribute"]
    call.escape(*call.rest.values())
    call.invoke("setattr", target, name, Symbol(Reason.CALL))
    return Symbol(Reason.CALL)


@LIBRARY.row("unittest.mock.patch mock.patch", "target")
def _patch(call: Call) -> Value:
    first, *others = (target := call.text("target") or "").split(".")
    owner = call.host.imported(target.rpartition(".")[0]) if others else NONE
    if not isinstance(owner, (Api, Const, Symbol)):  # a module or a class of the project
        call.invoke("setattr", owner, Const(others[-1]), Symbol(Reason.CALL))
    for name in others:
        found = LIBRARY.resolve(f"{first}.{name}")
        first = found.name if isinstance(found, Api) else first
    call.host.patch(first)
    return Symbol(Reason.CALL)


@LIBRARY.row("types.MethodType", "function, receiver", keeps_choices=True)
def _method_type(call: Call) -> Value:
    return Bound(call["function"], call["receiver"])


def _switches_of(holder: Cell) -> list[Value]:
    """The unknown flags that picked its parts. In a copy they go on agreeing with those parts."""
    choices = (each for each in holder.slots.values() if isinstance(each, Choice))
    tests = (test for each in choices for guard, _ in each.alternatives for test in guard)
    # What is tested otherwise, as against None, may be a module, which must be copied.
    flags = (e for e in tests if type(e) is Symbol or None not in getattr(e, "constants", [None]))
    return [subject for each in flags for subject in guards.subjects(each)]


def _blank_copy(call: Call, value: Value) -> Value:
    """A new object of the same type, with no slots yet."""
    if isinstance(value, Tensor):
        identity = call.store.new(Cell())
        return replace(value, identity=identity, base=None, origin=call.event, merged=())
    if isinstance(value, Instance):
        copy = call.store.new(Instance(value.lineage, call.node))
        copy.has_unseen_base = value.has_unseen_base
        return copy
    if isinstance(value, Container):
        made = call.container(value.kind, Items(()))
        made.node = value.node if FROM_FILE in value.slots else made.node
        return made
    if isinstance(value, Symbol) and value.kind in (None, "module") and not value.default:
        return Symbol(value.reason, value.kind, origin=call.event)
    return value


def _deep_copy(call: Call, value: Value, copies: dict[Value, Value]) -> Value:
    value = current(value)
    if isinstance(value, Items):
        return replace(value, values=tuple(_deep_copy(call, v, copies) for v in value.values))
    if isinstance(value, Choice):
        return Choice(tuple((g, _deep_copy(call, v, copies)) for g, v in value.alternatives))
    if isinstance(value, Const):
        return value
    if value not in copies:
        made = copies[value] = _blank_copy(call, value)
        if made is not value and isinstance(made, Cell) and isinstance(value, Cell):
            copies.update((each, each) for each in _switches_of(value))
            made.slots.update({k: _deep_copy(call, v, copies) for k, v in value.slots.items()})
    return copies[value]


@LIBRARY.row("copy.copy", "value")
def _shallow_copy(call: Call) -> Value:
    value = call["value"]
    if isinstance(value, Instance) and any(isinstance(each, Api) for each in value.lineage):
        # A library's class keeps its state in dicts, which both then share.
        return replacement(value, "")
    made = _blank_copy(call, value)
    if made is not value and isinstance(made, Cell) and isinstance(value, Cell):
        made.slots.update(value.slots)
    return made


LIBRARY.add("copy.deepcopy", "value", lambda call: _deep_copy(call, call["value"], {}))
LIBRARY.add("object", "", lambda call: call.instance("<object>"))
LIBRARY.bases["<object>"] = None
LIBRARY.distinct.update(_PLAIN_TYPES)
LIBRARY.stands_for.update({f"typing.{e.title()}": e for e in ("list", "tuple", "dict", "set")})
