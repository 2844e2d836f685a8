"""Where a value goes, and what the code asks about it on the way."""

from collections import defaultdict
from collections.abc import Collection

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.objects import Bound
from torchlint.domain.values import Api, Value
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, once_for_each

_PASSES_ON = ("__call__", "forward")


def consumers(trace: Trace, source: Event, through: Collection[str]) -> list[Event]:
    """All that computes with a result of the operation at this place, in any run of it.

    The operations named in `through` are followed, and not listed.
    """
    readers: dict[Event, list[Event]] = defaultdict(list)
    for event in trace.events:
        if event.name in _PASSES_ON and event.stop > event.index + 1:
            continue  # the events inside it tell
        for value in event.inputs:
            for each in members(value):
                if made := origin(each):
                    readers[made].append(event)
    pending = [each for each in trace.find(source.op) if _place(each) is _place(source)]
    found, seen = list[Event](), set(pending)
    while pending:
        for reader in readers[pending.pop()]:
            if reader not in seen:
                seen.add(reader)
                (pending if reader.name in through else found).append(reader)
    return found


def _place(event: Event) -> object:
    return event.layer.node if event.layer else event.node


def is_tested(event: Event, value: Value) -> bool:
    """Whether the way to an event turns on a question about the value that has no known answer."""
    subjects = (each for test in event.guard for each in guards.subjects(test))
    return any(
        each is value or ((made := origin(each)) is not None and id(value) in _asked_by(made))
        for each in subjects
    )


@once_for_each
def _asked_by(question: Event) -> set[int]:
    asked = question.passed.values() if question.passed else []
    if question.op == UNKNOWN_CALL and isinstance(callee := question["callee"], Bound):
        asked.append(callee.receiver)
    asked += [each.receiver for each in map(origin, asked) if each and each.op == "type"]
    return set(map(id, asked))


def calls_of(trace: Trace, *names: str) -> list[Event]:
    """The calls of some library functions, whether or not they are modelled."""
    apis = [Api(each) for each in names]
    return trace.find(*names) + [
        each for each in trace.find(UNKNOWN_CALL) if each["callee"] in apis
    ]
