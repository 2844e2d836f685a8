"""Attributes, operators and iteration: Python's object model over abstract values."""

from dataclasses import replace

from torchlint.domain import guards
from torchlint.domain.events import UNSET_ATTRIBUTE
from torchlint.domain.join import any_of, members, replacement
from torchlint.domain.library import type_name
from torchlint.domain.objects import (
    Arguments,
    Bound,
    Class,
    Function,
    Instance,
    Passed,
    Super,
    Wrapped,
    mapping_of,
)
from torchlint.domain.slots import BY_ATTRIBUTE, CONTENT, FROM_FILE, OWNER
from torchlint.domain.tensors import Array, Tensor, presumed
from torchlint.domain.values import (
    FOREIGN,
    MISSING,
    NONE,
    PATH,
    Api,
    Cell,
    Choice,
    Const,
    Container,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    content,
    entries_of,
    pairs,
)
from torchlint.interp import branches, calls, havoc, names, streams, widening
from torchlint.interp.state import Run
from torchlint.syntax import ir

_SPECIAL_NAMES = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "@": "matmul", "&": "and", "|": "or", "^": "xor", "<<": "lshift", ">>": "rshift", "<": "lt",
    "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne", "[]": "getitem",
}  # fmt: skip
_BY_CLASS = frozenset({Instance, Symbol, Tensor, Container})  # the usual owners of attributes
_NEGATED = {"is not": "is", "not in": "in"}


def attribute(run: Run, owner: Value, name: str, node: ir.Node) -> Value:
    if isinstance(owner, Api):
        dotted = f"{owner.name}.{name}"
        if name == "__name__" and owner.name in run.library.bases:
            return Const(owner.name.rpartition(".")[2])
        is_patched = dotted in run.patched
        return Symbol(Reason.ATTRIBUTE, name=name) if is_patched else run.library.resolve(dotted)
    if isinstance(owner, Cell) and name in owner.slots and not isinstance(owner, Class):
        value = run.store.view(names.forced(owner.slots[name]))
        is_intercepted = type(owner) is Instance and owner.intercepts_reads
        return replacement(value, name) if is_intercepted else value
    if (type(owner) not in _BY_CLASS or name[:2] == "__") and (
        special := _special_attribute(run, owner, name, node)
    ):
        return special
    if entries := _entries_as_attributes(owner):
        if stored := entries_of(entries).get(Const(name)):
            return run.store.view(stored)
        if not class_member(run, owner, name):
            return Symbol(Reason.ATTRIBUTE, name=name)
    found = class_member(run, owner, name)
    if found is not None and (not isinstance(owner, Symbol) or owner.kind == PATH):
        return _described(run, found, owner, node)
    if isinstance(owner, Instance) and (keeper := method(run, owner, "<member>")):
        kept = calls.call(run, keeper, Arguments.of(Const(name)), node)
        if kept != NONE:
            return kept
    if isinstance(owner, Instance) and (fallback := method(run, owner, "__getattr__")):
        result = calls.call(run, fallback, Arguments.of(Const(name)), node)
        # It gives None while the object is not yet set up, which its owner sees to.
        return Symbol(Reason.ATTRIBUTE, name=name) if NONE in members(result) else result
    if isinstance(owner, (Tensor, Array, Container, Const)):
        return Bound(Api(f"{type_name(owner)}.{name}"), owner)
    return _unknown_attribute(run, owner, name, node, found)


def _special_attribute(run: Run, owner: Value, name: str, node: ir.Node) -> Value | None:
    match owner:
        case Choice():
            return branches.split(run, owner, lambda each: attribute(run, each, name, node))
        case names.ProjectModule():
            return run.store.view(names.member(run, owner, name))
        case Items() if name in owner.fields:
            return run.store.view(owner.values[owner.fields.index(name)])
        case Instance() if name == "__class__":
            return owner.cls
        case Instance() if name == "__dict__":
            return calls.call(run, Api("vars"), Arguments.of(owner), node)
        case Function(wraps=Value() as inner) if name in ("__name__", "__module__"):
            return attribute(run, inner, name, node)
        case Class() | Function() if name == "__name__":
            return Const(owner.node.name)
        case Class() | Function() if name == "__module__" and run.store.is_exact:
            return Const(run.project.module_name(owner.node.source.path))
        case Wrapped(kind="partial") if name == "func":
            return owner.callee
        case Wrapped(kind="partial", arguments=Arguments() as given) if name == "keywords":
            return calls.call(run, Api("dict"), replace(given, positional=[], unplaced=None), node)
    return None


def _entries_as_attributes(owner: Value) -> Container | None:
    return mapping_of(owner) if isinstance(owner, Cell) and BY_ATTRIBUTE in owner.slots else None


def _unknown_attribute(
    run: Run, owner: Value, name: str, node: ir.Node, found: Value | None
) -> Value:
    if isinstance(found, Api) and run.library.rows[found.name].is_property:
        return _described(run, found, owner, node)
    if name in run.library.watched and isinstance(owner, Instance):
        run.record(UNSET_ATTRIBUTE, node, {"owner": owner, "name": Const(name)})
    reason = Reason.ATTRIBUTE
    if isinstance(owner, Symbol) and owner.reason in (Reason.PARAMETER, Reason.OPTION):
        reason = owner.reason
    is_foreign = isinstance(owner, Symbol) and owner.kind == FOREIGN
    unknown = Symbol(reason, FOREIGN if is_foreign else None, name=name)
    if isinstance(owner, Symbol) and (found or owner.merged or calls.has_marks(owner)):
        unknown.slots[OWNER] = owner
    if isinstance(owner, Cell):
        owner.slots[name] = unknown  # so that the next read agrees with this one
    return unknown


def class_member(run: Run, owner: Value, name: str) -> Value | None:
    """What the owner's class holds under this name, before binding."""
    if isinstance(owner, Instance):
        if "__class__" in owner.slots:  # it has been given another
            return Symbol(Reason.ATTRIBUTE, name=name)
        lineage = owner.lineage
    elif isinstance(owner, Class):
        lineage = (owner, *owner.lineage)
    elif isinstance(owner, Super):
        whole = owner.receiver.lineage if isinstance(owner.receiver, Instance) else ()
        lineage = whole[whole.index(owner.after) + 1 :] if owner.after in whole else ()
        lineage = lineage or getattr(owner.after, "lineage", ())
    else:
        dotted = f"{type_name(owner)}.{name}"
        if dotted in run.patched:
            return Symbol(Reason.ATTRIBUTE, name=name)
        return Api(dotted) if dotted in run.library.rows else None
    for cls in lineage:
        if isinstance(cls, Class):
            if name in cls.slots:
                return cls.slots[name]
            if name == "__init__" and isinstance(owner, Super) and cls.record_fields is not None:
                return Api("<record>")
        elif isinstance(cls, Api):
            dotted = f"{cls.name}.{name}"
            if dotted in run.patched:
                patch = Symbol(Reason.CALL, name=name)
                patch.slots[OWNER] = owner.receiver if isinstance(owner, Super) else owner
                return patch
            if dotted in run.library.rows:
                return Api(dotted)
    return None


def _described(run: Run, member: Value, owner: Value, node: ir.Node) -> Value:
    """Apply the descriptor protocol."""
    receiver = owner.receiver if isinstance(owner, Super) else owner
    kind = member.kind if isinstance(member, Wrapped) else None
    if isinstance(member, Wrapped) and kind in ("staticmethod", "classmethod"):
        cls = receiver.cls if isinstance(receiver, Instance) else receiver
        return member.callee if kind == "staticmethod" else Bound(member.callee, cls)
    row = run.library.rows.get(member.name) if isinstance(member, Api) else None
    if isinstance(receiver, Class):
        return Bound(member, receiver) if row and row.is_classmethod else member
    if kind == "property" or (row and row.is_property):
        written = node.value if isinstance(node, ir.Attribute) else None
        getter = member.callee if isinstance(member, Wrapped) else member
        return calls.call(run, getter, Arguments([Passed(receiver, written)]), node)
    if isinstance(member, Instance) and (get := method(run, member, "__get__")):
        return calls.call(run, get, Arguments.of(receiver, Symbol(Reason.PARAMETER)), node)
    binds = isinstance(member, Function) or kind in ("within", "contextmanager", "hidden", "cached")
    if binds or (row and row.signature.startswith(("self", "input")) and _is_method(member)):
        return Bound(member, receiver, node)
    return run.store.view(member)


def _is_method(member: Value) -> bool:
    """Whether a library name came from a class, and is not a function kept in a class variable."""
    assert isinstance(member, Api)
    owner = member.name.rpartition(".")[0].rpartition(".")[2]
    return owner not in ("torch", "functional", "numpy")


def method(run: Run, owner: Value, name: str) -> Value | None:
    found = class_member(run, owner, name)
    if found is None or isinstance(owner, Class):
        return None
    return (
        Bound(found, owner) if isinstance(found, Api) else _described(run, found, owner, run.module)
    )


def set_attribute(run: Run, owner: Value, name: str, value: Value, node: ir.Node) -> None:
    if isinstance(owner, Choice):

        def set_on(each: Value) -> Value:
            set_attribute(run, each, name, value, node)
            return NONE

        branches.split(run, owner, set_on)
        return
    if isinstance(owner, names.ProjectModule):
        owner = names.scope_of(run, owner) or owner
    for each in members(owner) if isinstance(owner, Symbol) and owner.merged else ():
        if isinstance(each, Instance):  # it may be this one
            run.store.write(each, name, replacement(each.slots.get(name, value), name))
        elif isinstance(each, Tensor) and name in run.library.rewriting:
            havoc.forget(run, [each], rewrites_tensors=True)
    if isinstance(owner, Symbol) and OWNER in owner.slots:  # a part of one of several objects
        wholes = (each for each in members(owner.slots[OWNER]) if isinstance(each, Instance))
        parts = [each.slots[owner.name] for each in wholes if owner.name in each.slots]
        havoc.forget(run, [e for e in parts if isinstance(e, Tensor)], rewrites_tensors=True)
    if isinstance(owner, Symbol) and (kept := mapping_of(value)) and FROM_FILE not in kept.slots:
        havoc.fill_blanks(run, kept)
    callback = value.callee if isinstance(value, Bound) else value
    if isinstance(owner, (Symbol, Api)) and isinstance(callback, Function):
        havoc.forget(run, [callback])  # its unknown owner may call it at any time
    if isinstance(owner, Api):
        run.patched.add(f"{owner.name}.{name}")
    previous = owner.slots.get(name, MISSING) if isinstance(owner, Cell) else MISSING
    names.record_assignment(run, owner, name, value, previous, node)
    if setter := method(run, owner, f"{name}="):
        written = node.value if isinstance(node, ir.Attribute) else None
        calls.call(run, setter, Arguments.of(value), node, written)
    elif entries := _entries_as_attributes(owner):
        calls.call(run, Api("operator.setitem"), Arguments.of(entries, Const(name), value), node)
    elif (
        mapping_of(owner) and isinstance(owner, Instance) and name == "__dict__" and value is owner
    ):
        run.store.write(owner, BY_ATTRIBUTE, NONE)
    elif mapping_of(owner) and (own_setter := method(run, owner, "__setattr__")):
        calls.call(run, own_setter, Arguments.of(Const(name), value), node)
    elif isinstance(owner, Cell):
        is_converted = isinstance(owner, Instance) and _intercepts(run, owner, name)
        if previous is MISSING and isinstance(owner, Instance):
            _keep_inherited(run, owner, name)
        run.store.write(owner, name, replacement(value, name) if is_converted else value)
        if isinstance(owner, Instance) and (notice := method(run, owner, "<assigned>")):
            calls.call(run, notice, Arguments.of(Const(name), value), node)


def _keep_inherited(run: Run, owner: Instance, name: str) -> None:
    """A path that does not assign the attribute goes on reading its class's."""
    inherited = class_member(run, owner, name) if owner.epoch != run.store.epoch else None
    if isinstance(inherited, (Function, Api)):
        owner.slots[name] = Bound(inherited, owner)
    elif inherited and not isinstance(inherited, Wrapped):
        owner.slots[name] = inherited


def _intercepts(run: Run, owner: Instance, name: str) -> bool:
    """Whether the project's own code decides what an assignment stores."""
    if not isinstance(owner.cls, Class):
        return False
    declared = class_member(run, owner, name)
    setter = class_member(run, declared, "__set__") if isinstance(declared, Instance) else None
    return isinstance(setter or class_member(run, owner, "__setattr__"), Function)


def operate(
    run: Run, operator: str, left: Passed, right: Passed, node: ir.Node, in_place: bool = False
) -> Value:
    if operator in _NEGATED:
        return guards.negation(
            guards.condition(operate(run, _NEGATED[operator], left, right, node))
        )
    arguments = Arguments([left, right])
    if operator in ("is", "in"):
        return calls.call(run, Api(f"operator.{operator}"), arguments, node)
    if isinstance(left.value, Choice):
        return branches.split(
            run,
            left.value,
            lambda each: operate(run, operator, Passed(each, left.node), right, node, in_place),
        )
    if isinstance(right.value, Choice) and operator != "[]":
        return branches.split(
            run,
            right.value,
            lambda each: operate(run, operator, left, Passed(each, right.node), node, in_place),
        )
    special = _SPECIAL_NAMES[operator]
    is_generic = operator == "[]" and type(left.value) is Api
    if is_generic and (generic := f"{getattr(left.value, 'name', '')}[]") in run.library.rows:
        return calls.call(run, Api(generic), arguments, node)
    target = class_member(run, left.value, f"__i{special}__") if in_place else None
    if target is None:
        leader = left.value
        if operator != "[]" and type(leader) is not Tensor and type(right.value) is not Const:
            leader = max((leader, right.value), key=_priority)
        if not isinstance(leader, Class) and (type(leader) is not Symbol or presumed(leader)):
            target = class_member(run, leader, f"__{special}__")
    return calls.call(run, target or Api(f"operator.{special}"), arguments, node)


def _priority(operand: Value) -> int:
    """Whose operator applies: a tensor's, an array's, a likely tensor's, or else the left one's."""
    if isinstance(operand, (Tensor, Array)):
        return 3 if isinstance(operand, Tensor) else 2
    return int(presumed(operand) is not None)


def iterate(run: Run, iterable: Value, node: ir.Node) -> Items:
    opened = open_iterable(run, iterable, node)
    if isinstance(opened, Items):
        return opened
    streams.drain(run, opened)
    return iterate(run, opened, node)


def open_iterable(run: Run, iterable: Value, node: ir.Node) -> Items | Stream:
    """Its elements, or the stream that will give them."""
    if isinstance(iterable, Items):
        return iterable
    if isinstance(iterable, Stream) and streams.is_pending(run, iterable):
        return iterable
    if isinstance(iterable, Container):
        if iterable.kind == "dict":
            return Items(tuple(key for key, _ in pairs(iterable)), content(iterable).exact)
        if iterable.kind != "iterator":
            return content(iterable)
    if isinstance(iterable, Class) and CONTENT in iterable.slots:
        return content(iterable)
    if isinstance(iterable, Const) and isinstance(iterable.value, str):
        return Items(tuple(map(Const, iterable.value)))
    if isinstance(iterable, Choice):
        return _iterate_choice(run, iterable, node)
    if isinstance(iterable, Symbol) and not presumed(iterable):
        kind = FOREIGN if iterable.kind == FOREIGN else None
        return Items((Symbol(Reason.ELEMENT, kind, origin=iterable.origin),), exact=False)
    if start := method(run, iterable, "__iter__"):
        iterator = calls.call(run, start, Arguments([]), node)
        if not isinstance(iterator, Instance):
            is_itself = iterator is iterable
            return _unknown_items() if is_itself else open_iterable(run, iterator, node)
        if step := method(run, iterator, "__next__"):
            position = run.store.fork()
            element = calls.call(run, step, Arguments([]), node)
            widening.widen_all(run, run.store.changes(position), is_steady=True)
            return Items((element,), exact=False)
    elif isinstance(iterable, Instance) and (get := method(run, iterable, "__getitem__")):
        index = Symbol(Reason.COMPUTED, "int")
        return Items((calls.call(run, get, Arguments.of(index), node),), exact=False)
    return _unknown_items()


def _unknown_items() -> Items:
    return Items((Symbol(Reason.ELEMENT),), exact=False)


def _iterate_choice(run: Run, choice: Choice, node: ir.Node) -> Items:
    iterables = tuple(each for each in choice.alternatives if each[1] != NONE)  # that one raises
    choice = Choice(iterables) if iterables else choice
    joined = branches.split(run, choice, lambda each: iterate(run, each, node))
    if isinstance(joined, Items):
        return joined
    runs = [each if isinstance(each, Items) else _unknown_items() for each in members(joined)]
    return Items((any_of(value for each in runs for value in each.values),), exact=False)
