"""Builtins that make or consume iterables, `itertools`, and progress bars."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from typing import Any

from torchlint.domain import guards
from torchlint.domain.join import any_of, inexact
from torchlint.domain.library import LIBRARY, Call, Transfer
from torchlint.domain.objects import Arguments, Bound, Instance
from torchlint.domain.slots import CONTENT
from torchlint.domain.tensors import current
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Api,
    Const,
    Consumer,
    Container,
    Items,
    Reason,
    Stream,
    Symbol,
    Value,
    as_int,
    content,
    items_of,
    number_kind,
)
from torchlint.libraries.stdlib.containers import as_set, extended
from torchlint.libraries.stdlib.exact import MAX_ITEMS, exactly
from torchlint.libraries.stdlib.operators import computed

ITERATE = "iterator.__iter__"  # one event for each time that an iterator is drawn from
PROGRESS_BAR = "tqdm.tqdm"
_MAX_LISTED = 32


def _rest(call: Call, parameter: str) -> Items:
    return call.iterate(call[parameter])


@LIBRARY.row("range xrange tqdm.trange", "*bounds")
def _range(call: Call) -> Value:
    bounds = _rest(call, "bounds")
    numbers = [number for each in bounds.values if (number := as_int(each)) is not None]
    length = None
    if bounds.exact and 0 < len(numbers) == len(bounds.values) <= 3 and numbers[2:] != [0]:
        span = range(*numbers)
        is_fixed = all(isinstance(each, Const) for each in bounds.values)
        most = MAX_ITEMS if call.store.is_exact else _MAX_LISTED
        listed = span[: most + 1]
        # An option that defaults to one epoch says nothing about what a second would do.
        if len(listed) <= most and (is_fixed or len(listed) > 1):
            return Items(tuple(map(Const, span)), node=call.node)
        length = len(span) if is_fixed else None
    return Items((call.unknown("int"),), exact=False, length=length, node=call.node)


def _derived(call: Call, source: Items | Stream, convert: Callable[[Value], Value]) -> Stream:
    """An iterator that converts each element of another when it is asked for it."""

    def produce(consume: Consumer) -> bool:
        if isinstance(source, Stream):
            return call.host.draw(source, lambda each: consume(convert(each)))
        is_few = len(source.values) <= _MAX_LISTED or call.store.is_exact
        few = source if is_few else inexact([any_of(map(current, source.values))])
        return all(consume(convert(each)) for each in few.values) and few.exact

    interleaves = isinstance(source, Stream) and source.interleaves
    given = tuple(call.event.passed.values()) if call.event.passed else ()
    return call.store.new(Stream(produce, call.node, given, interleaves))


@LIBRARY.row("enumerate", "iterable, start=0")
def _enumerate(call: Call) -> Value:
    items, start = call.host.open(call["iterable"], call.node), call.integer("start")
    if isinstance(items, Stream):
        return _derived(call, items, lambda each: Items((call.unknown("int"), each)))
    known = items.exact and start is not None
    values = (
        Items((Const(number) if known else call.unknown("int"), each))
        for number, each in enumerate(items.values, start or 0)
    )
    numbered = Items(tuple(values), items.exact, items.length, endless=items.endless)
    return call.container("iterator", numbered, call["iterable"])


@LIBRARY.row("zip", "*iterables")
def _zip(call: Call) -> Value:
    sources = _rest(call, "iterables")
    opened = [call.host.open(each, call.node) for each in sources.values]
    lead = next((e for e in opened if isinstance(e, Stream) and e.interleaves), None)
    runs = [None if each is lead else call.iterate(each) for each in opened]
    if not sources.exact:
        return call.container("iterator", inexact([Symbol(Reason.ELEMENT)]), *sources.values)

    def row(led: Value = NONE) -> Items:
        return Items(tuple(any_of(map(current, each.values)) if each else led for each in runs))

    if lead:
        return _cut_short(_derived(call, lead, row))
    known = list(filter(None, runs))
    if all(each.exact for each in known):
        items = Items(tuple(map(Items, zip(*(each.values for each in known), strict=False))))
    else:
        items = replace(inexact([row()]), endless=all(each.endless for each in known))
    return call.container("iterator", items, *sources.values)


def _cut_short(stream: Stream) -> Stream:
    whole = stream.produce
    stream.produce = lambda consume: whole(consume) and False
    return stream


@LIBRARY.row("map", "function, *iterables")
def _map(call: Call) -> Value:
    rows = call.host.open(call.invoke("zip", *_rest(call, "iterables").values), call.node)
    return _derived(
        call, rows, lambda row: call.invoke(call["function"], *call.iterate(row).values)
    )


def _some_of(parameter: str, kind: str = "iterator") -> Transfer:
    def transfer(call: Call) -> Value:
        source = call.host.open(call[parameter], call.node)
        if isinstance(source, Stream) and kind == "iterator":
            some = _cut_short(_derived(call, source, lambda each: each))
            return _left_unfinished(call, some, source) if call.event.name == "islice" else some
        items = inexact(call.iterate(source).values)
        items.endless = call.event.name == "cycle"
        return call.container(kind, items, call[parameter])

    return transfer


def _sliced(call: Call) -> Value:
    items, bounds = items_of(call["iterable"]), call.rest.values()
    numbers: list[Any] = [each.value for each in bounds if isinstance(each, Const)]
    is_plain = all(
        each is None or (type(each) is int and each > 0) or each == 0 for each in numbers
    )
    if items and items.exact and is_plain and 0 < len(numbers) == len(bounds) < 3:
        return call.container("iterator", Items(items.values[slice(*numbers)]), call["iterable"])
    return _some_of("iterable")(call)


@LIBRARY.row("reversed", "iterable")
def _reversed(call: Call) -> Value:
    items = _rest(call, "iterable")
    return call.container("iterator", Items(items.values[::-1], items.exact), call["iterable"])


@LIBRARY.row("iter", "iterable")
def _iter(call: Call) -> Value:
    source = call["iterable"]
    if isinstance(source, Container) and source.kind == "iterator":
        return source
    opened = call.host.open(source, call.node)
    return opened if isinstance(opened, Stream) else call.container("iterator", opened, source)


@LIBRARY.row("next iterator.__next__", "self, default")
def _next(call: Call) -> Value:
    iterator = call.receiver
    if isinstance(iterator, Instance) and (step := call.host.method(iterator, "__next__")):
        return call.invoke(step)
    if not isinstance(iterator, Container):
        return Symbol(Reason.ELEMENT, origin=call.event)
    if isinstance(iterator, Stream):
        _advance(call, iterator)
    values = content(iterator).values
    if (
        call.store.is_exact
        and content(iterator).exact
        and (values or "default" in call.event.given)
    ):
        call.store.write(iterator, CONTENT, Items(values[1:]))
        return call.store.view(values[0] if values else call["default"])
    call.store.write(iterator, CONTENT, inexact(values))
    return call.store.view(
        any_of((*values, call["default"]) if "default" in call.event.given else values)
    )


def _advance(call: Call, stream: Stream) -> None:
    """All its code is run at the first step. What a step really does is then not seen."""
    call.host.draw(stream, lambda _: True)
    _forget_progress(call, stream)


def _forget_progress(call: Call, stream: Stream) -> None:
    if stream.interleaves:
        call.invoke(Bound(Api("?.send"), Items(())), *stream.sources)


def _left_unfinished(call: Call, part: Stream, source: Stream) -> Stream:
    """After the part has been read, its source may have stopped at any of its `yield`s."""
    whole = part.produce

    def produce(consume: Consumer) -> bool:
        whole(consume)
        _forget_progress(call, source)
        return False

    part.produce = produce
    return part


@LIBRARY.row("itertools.chain", "*iterables")
def _chain(call: Call) -> Value:
    sources = _rest(call, "iterables")
    start = Items((), sources.exact)
    items = reduce(extended, map(call.iterate, sources.values), start)
    return call.container("iterator", items, *sources.values)


def _collect(kind: str) -> Transfer:
    def transfer(call: Call) -> Value:
        items = _rest(call, "iterable")
        if kind == "tuple":
            return Items(items.values, items.exact, items.length, node=call.node)
        if kind == "set" and items.values:
            items = as_set(items.values, items.exact and call.store.is_exact)
        return call.container(
            kind, Items(items.values, items.exact, items.length), call["iterable"]
        )

    return transfer


@LIBRARY.row("len", "sized")
def _len(call: Call) -> Value:
    sized = call["sized"]
    if measure := call.host.method(sized, "__len__"):
        length = call.host.call(measure, Arguments([]), call.node)
        return length if number_kind(length) else call.unknown("int")
    if isinstance(sized, (Items, Container)):
        count = (sized if isinstance(sized, Items) else content(sized)).count
        return call.unknown("int") if count is None else Const(count)
    return computed(call, len, "int", sized)


@LIBRARY.row("sum", "iterable, start=0")
def _sum(call: Call) -> Value:
    items = _rest(call, "iterable")
    total = call["start"]
    for each in items.values if items.exact else (any_of(items.values),):
        total = call.host.operate("+", total, call.store.view(each), call.node)
    if not items.exact and not isinstance(total, Symbol) and number_kind(total):
        return call.unknown(number_kind(total))
    if not items.exact and isinstance(total, Symbol):
        total.default = None
    return call.unknown() if isinstance(total, (Items, Container)) and not items.exact else total


def _extreme(call: Call) -> Value:
    items = _rest(call, "values")
    if items.count == 1:
        items = call.iterate(items.values[0])
    kinds = {number_kind(each) for each in items.values}
    if None in kinds or not kinds or "key" in call.event.args:
        return Symbol(Reason.MERGE, origin=call.event)
    kind = kinds.pop() if len(kinds) == 1 else "number"
    if not items.exact:
        return call.unknown(kind)
    pick = min if call.event.op == "min" else max
    return computed(call, lambda *each: pick(each), kind, *items.values)


@LIBRARY.row(f"{PROGRESS_BAR}.__iter__", "self")
def _iterate_bar(call: Call) -> Value:
    return call.host.open(call.owner.slots.get("iterable", NONE), call.node)


def _all_or_any(is_all: bool) -> Transfer:
    def transfer(call: Call) -> Value:
        given = call["iterable"]
        items = call.iterate(given) if isinstance(given, (Container, Items)) else None
        if not items or not items.exact or not all(type(each) is Const for each in items.values):
            return call.unknown("bool")
        truths = [guards.condition(each) == TRUE for each in items.values]
        return TRUE if (all(truths) if is_all else any(truths)) else FALSE

    return transfer


LIBRARY.add(ITERATE, "self", lambda call: content(call.owner))
LIBRARY.add("filter", "function, iterable", _some_of("iterable"))
LIBRARY.add("sorted", "iterable", exactly(sorted, _some_of("iterable", "list")))
LIBRARY.add("itertools.cycle", "iterable", _some_of("iterable"))
LIBRARY.add("itertools.islice", "iterable", _sliced)
LIBRARY.add("itertools.count", "", lambda call: Items((call.unknown("int"),), False, endless=True))
for _name in ("list", "tuple", "set"):
    LIBRARY.add(_name, "iterable=()", _collect(_name))
for _name in ("min", "max"):
    LIBRARY.add(_name, "*values", _extreme)
LIBRARY.add_class(PROGRESS_BAR, "iterable=None")
LIBRARY.add(f"{PROGRESS_BAR}.__enter__ {PROGRESS_BAR}.__exit__", "self", lambda call: call.receiver)
for _name in ("update", "refresh", "reset", "clear", "close"):
    LIBRARY.add(f"{PROGRESS_BAR}.{_name}", "self", Call.unknown)
LIBRARY.aliases.update(dict.fromkeys(("tqdm.auto", "tqdm.notebook", "tqdm.autonotebook"), "tqdm"))
LIBRARY.aliases.update(dict.fromkeys(("tqdm.tqdm_notebook", "rich.progress.track"), PROGRESS_BAR))
LIBRARY.add("any", "iterable", _all_or_any(is_all=False))
LIBRARY.add("all", "iterable", _all_or_any(is_all=True))
