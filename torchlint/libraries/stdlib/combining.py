"""The parts of `itertools` and `functools` that combine the elements of known sequences."""

import itertools
from collections.abc import Callable, Iterable

from torchlint.domain.join import any_of, inexact
from torchlint.domain.library import LIBRARY, Call
from torchlint.domain.objects import Arguments, Wrapped
from torchlint.domain.values import Api, Const, Items, Value, as_int
from torchlint.libraries.stdlib.exact import MAX_ITEMS


def _iterator(call: Call, values: Iterable[Value]) -> Value:
    listed = tuple(itertools.islice(values, MAX_ITEMS + 1))
    items = Items(listed) if len(listed) <= MAX_ITEMS else inexact([call.unknown()])
    return call.container("iterator", items)


def _unknown_iterator(call: Call) -> Value:
    call.escape(*call.event.args.values())
    return call.container("iterator", inexact([call.unknown()]))


@LIBRARY.row("itertools.repeat", "value, times=None", keeps_choices=True)
def _repeat(call: Call) -> Value:
    times = as_int(call["times"]) if isinstance(call["times"], Const) else None
    if times is not None and times <= MAX_ITEMS:
        return _iterator(call, [call["value"]] * times)
    items = Items((call["value"],), exact=False, length=times, endless=call.is_none("times"))
    return call.container("iterator", items)


@LIBRARY.row("itertools.product", "*iterables, repeat=1")
def _product(call: Call) -> Value:
    sources, times = call.iterate(call["iterables"]), call.integer("repeat")
    if not sources.exact or times is None or times > 8:
        return _unknown_iterator(call)
    runs = [call.iterate(each) for each in sources.values] * times
    if all(each.exact for each in runs):
        return _iterator(call, map(Items, itertools.product(*(each.values for each in runs))))
    return call.container("iterator", inexact([Items(tuple(any_of(e.values) for e in runs))]))


@LIBRARY.row("itertools.pairwise", "iterable")
def _pairwise(call: Call) -> Value:
    items = call.iterate(call["iterable"])
    if items.exact:
        return _iterator(call, map(Items, itertools.pairwise(items.values)))
    return call.container("iterator", inexact([Items((call.unknown(), call.unknown()))]))


def _folding(call: Call, function: Value) -> Callable[[Value, Value], Value]:
    return lambda total, each: call.invoke(function, total, each)


@LIBRARY.row("itertools.accumulate", "iterable, func=None, *, initial=None")
def _accumulate(call: Call) -> Value:
    items = call.iterate(call["iterable"])
    if not items.exact:
        return _unknown_iterator(call)
    values = items.values if call.is_none("initial") else (call["initial"], *items.values)
    if call.is_none("func"):
        sums = itertools.accumulate(values, lambda a, b: call.host.operate("+", a, b, call.node))
        return _iterator(call, sums)
    return _iterator(call, itertools.accumulate(values, _folding(call, call["func"])))


@LIBRARY.row("functools.reduce", "function, iterable, initial")
def _reduce(call: Call) -> Value:
    items = call.iterate(call["iterable"])
    values = (call["initial"], *items.values) if "initial" in call.event.given else items.values
    is_operator = isinstance(function := call["function"], Api) and "operator." in function.name
    is_plain = not is_operator or all(isinstance(each, Const) for each in values)
    if not items.exact or not values or not is_plain:
        call.escape(*call.event.args.values())
        return call.unknown()
    return list(itertools.accumulate(values, _folding(call, function)))[-1]


@LIBRARY.row("itertools.chain.from_iterable", "iterables")
def _flatten(call: Call) -> Value:
    sources = call.iterate(call["iterables"])
    if sources.exact:
        return call.invoke("itertools.chain", *sources.values)
    parts = (each for source in sources.values for each in call.iterate(source).values)
    return call.container("iterator", inexact(parts), *sources.values)


@LIBRARY.row("operator.itemgetter", "*keys")
def _item_getter(call: Call) -> Value:
    return Wrapped("partial", Api("<items_at>"), Arguments.of(call["keys"]))


@LIBRARY.row("<items_at>", "keys, holder")
def _items_at(call: Call) -> Value:
    keys = call.iterate(call["keys"])
    found = tuple(call.host.operate("[]", call["holder"], each, call.node) for each in keys.values)
    return call.unknown() if not keys.exact else found[0] if len(found) == 1 else Items(found)
