"""Loops that take each batch from a new iterator."""

import re
from itertools import takewhile

from torchlint.domain.events import ASSIGN, Event, Loop, Region
from torchlint.domain.objects import Instance
from torchlint.domain.values import Symbol, Value, kind_of
from torchlint.facts.order import happens_every_pass, held_by, rounds_around, span_of
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.data import LOADER
from torchlint.syntax import ir

_MEASURES = re.compile(r"len\(|\.shape\[0\]|\.size\(0\)")


def _counts_batches(trace: Trace, loop: Loop, loader: Value) -> bool:
    """`for step in range(len(loader))`."""
    lengths = (each.node for each in trace.find("len") if each.receiver is loader)
    return isinstance(loop.node, ir.For) and any(map(loop.node.iterable.contains, lengths))


def _is_one_batch(trace: Trace, loader: Value) -> bool:
    """`batch_size=len(dataset)`."""
    sizes = (each.given.get("batch_size") for each in trace.find(LOADER) if each.receiver is loader)
    return any(size and _MEASURES.search(size.text) for size in sizes)


def _is_made_in(trace: Trace, loader: Value, start: int) -> bool:
    """Whether each pass has a loader of its own."""
    made = origin(loader) or next((e for e in trace.find(LOADER) if e.receiver is loader), None)
    named = trace.assignments(loader)[:1]
    is_loop_variable = isinstance(loader, Symbol) and named and named[0].index >= start
    return bool(is_loop_variable) or (made is not None and made.index >= start)


def _trained_on(trace: Trace, region: Region, start: Event, parts: list[Value]) -> Event | None:
    wanted = {id(identity(each)) for each in parts}

    def is_of_batch(value: Value) -> bool:
        made = origin(value)
        return id(identity(value)) in wanted or bool(made and start.index < made.index < start.stop)

    for each in held_by(trace.find(BACKWARD), region):
        data = upstream(each.receiver, lambda value: not kind_of(value))  # and not just its sizes
        if rounds_around(each)[0][0] is region and any(map(is_of_batch, data)):
            return each
    return None


def restarted_loader(trace: Trace, event: Event) -> tuple[Value, Event | None] | None:
    """What each pass of a loop starts anew for one batch, and the backward pass on that batch."""
    source, rounds = event["iterable"], rounds_around(event)
    is_loader = isinstance(source, Instance) and source.is_a(LOADER)
    if not rounds or not (is_loader or isinstance(source, Symbol)):
        return None
    region, loop = rounds[0]
    draws = [each for each in trace.find("next") if each.receiver is event.result]
    if len(draws) != 1 or [each for each, _ in rounds_around(draws[0])[:1]] != [region]:
        return None
    named = list(
        takewhile(lambda each: each.op == ASSIGN, trace.events[draws[0].stop : region.stop])
    )
    if not is_loader and len(named) < 2:  # only a batch is unpacked
        return None
    if _is_made_in(trace, source, span_of(loop)[0]) or not happens_every_pass(trace, event, loop):
        return None
    backward = _trained_on(trace, region, event, [each["value"] for each in named])
    if (backward or _counts_batches(trace, loop, source)) and not _is_one_batch(trace, source):
        return source, backward
    return None
