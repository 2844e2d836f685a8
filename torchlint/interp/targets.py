"""The left side of an assignment."""

from torchlint.domain.join import any_of, blur, inexact
from torchlint.domain.objects import Arguments, Passed
from torchlint.domain.tensors import presumed
from torchlint.domain.values import (
    ALWAYS,
    NONE,
    Api,
    Choice,
    Const,
    Container,
    Items,
    Reason,
    Symbol,
    Value,
    kind_of,
)
from torchlint.interp import branches, calls, expressions, names, objects, widening
from torchlint.interp.state import Frame
from torchlint.syntax import ir


def assign(frame: Frame, target: ir.Node, value: Value, written: ir.Node | None = None) -> None:
    """`written` is the expression that the value came from."""
    if type(target) is ir.Name:
        names.bind(frame, target.name, value, target)
        return
    run = frame.run
    match target:
        case ir.Attribute():
            owner = expressions.evaluate(frame, target.value)
            objects.set_attribute(run, owner, target.name, value, target)
        case ir.Subscript():
            owner = expressions.evaluate(frame, target.value)
            key = Passed(expressions.evaluate(frame, target.index), target.index)
            set_item(frame, Passed(owner, target.value), key, Passed(value, written), target)
        case ir.Display():
            for item, each in zip(target.items, _unpacked(frame, target, value), strict=True):
                assign(frame, item.value if isinstance(item, ir.Starred) else item, each)


def set_item(frame: Frame, owner: Passed, key: Passed, value: Passed, node: ir.Node) -> Value:
    run = frame.run
    if isinstance(owner.value, Choice):
        return branches.split(
            run, owner.value, lambda v: set_item(frame, Passed(v, owner.node), key, value, node)
        )
    setter = objects.class_member(run, owner.value, "__setitem__")
    if isinstance(owner.value, Symbol) and (
        kind_of(key.value) == "str" or not presumed(owner.value)
    ):
        setter = None  # nothing says that it is a tensor
    calls.call(run, setter or Api("operator.setitem"), Arguments([owner, key, value]), node)
    return NONE


def _unpacked(frame: Frame, target: ir.Display, value: Value) -> list[Value]:
    run, count = frame.run, len(target.items)
    star = next((n for n, item in enumerate(target.items) if isinstance(item, ir.Starred)), None)
    if isinstance(value, Items) and star is None and value.count != count and not value.fields:
        # A library may learn from it: `b, t, c = x.shape` gives the rank of `x`.
        value = calls.call(run, Api("tuple.<unpack>"), Arguments.of(value, Const(count)), target)
    items = objects.iterate(run, value, target)
    values = list(items.values)
    if items.exact and star is None and len(values) == count:
        return [run.store.view(each) for each in values]
    if items.exact and star is not None and len(values) >= count - 1:
        stop = len(values) - (count - 1 - star)
        rest = Items(tuple(values[star:stop]))
        values[star:stop] = [run.store.new(Container("list", rest, target))]
        return values
    element = any_of(() if items.exact else values)
    if isinstance(element, Container):  # it stands for several, and each target gets its own
        element = blur(((ALWAYS, element), (ALWAYS, Symbol(Reason.ELEMENT))))
    values = [widening.another(run, element) for _ in range(count)]
    if star is not None:
        values[star] = run.store.new(Container("list", inexact([values[star]]), target))
    return values
