"""Calls that a loop over batches makes in each of its passes."""

from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event, Loop
from torchlint.domain.values import Api
from torchlint.facts.batches import batch_round
from torchlint.facts.order import changing_tests, held_by, repeats
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Step
from torchlint.syntax import ir


def calls_of(trace: Trace, *names: str) -> list[Event]:
    """The calls of some library functions, whether or not they are modelled."""
    apis = [Api(each) for each in names]
    return trace.find(*names) + [
        each for each in trace.find(UNKNOWN_CALL) if each["callee"] in apis
    ]


def on_every_batch(trace: Trace, events: list[Event]) -> Iterator[tuple[Event, Loop]]:
    for event in events:
        found = None if event.speculative else batch_round(trace, event)
        if found and _is_in_each_pass(trace, event, found[1]):
            yield event, found[1]


def _is_in_each_pass(trace: Trace, event: Event, loop: Loop) -> bool:
    runs = [each for each in repeats(trace, event, loop) if not _is_in_handler(each, loop)]
    return all(
        any(not changing_tests(each, region) for each in held_by(runs, region))
        for region in loop.passes
    )


def _is_in_handler(event: Event, loop: Loop) -> bool:
    handlers = (each for each in ir.walk(loop.node) if isinstance(each, ir.Handler))
    return any(each.contains(event.node) for each in handlers)


def loop_step(loop: Loop) -> tuple[Step, ...]:
    node = loop.node
    return (Step(node.iterable, "the loop over batches"),) if isinstance(node, ir.For) else ()
