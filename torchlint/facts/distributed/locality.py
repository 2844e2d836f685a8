"""Values that differ from rank to rank, because each has its own data."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event, Region, Turn
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.tensors import presumed
from torchlint.domain.values import NONE, Api, Const, Predicate, Reason, Symbol, Value, as_text
from torchlint.facts.control import is_in_constructor, written_in
from torchlint.facts.distributed.meetings import (
    Meeting,
    jumps_in,
    meetings_between,
    meetings_in,
    skipped_by,
)
from torchlint.facts.distributed.ranks import Job, alternatives_of, is_rank, job_of
from torchlint.facts.distributed.wrapping import synced_passes
from torchlint.facts.graph import READS_NO_VALUES, is_parameter
from torchlint.facts.objects import setting_of
from torchlint.facts.provenance import memory_of, operands_of, origin
from torchlint.facts.trace import Trace, once
from torchlint.libraries.frameworks.placing import MOVING_LOADER
from torchlint.libraries.frameworks.ranks import EXCHANGES
from torchlint.libraries.pytorch.autograd import READ_GRAD
from torchlint.libraries.pytorch.data import COLLATE, DISTRIBUTED_SAMPLER
from torchlint.libraries.pytorch.distributed.collectives import COLLECTIVES
from torchlint.libraries.pytorch.gradients import CLIPS
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_JOINS = ("join", "Join", "join_uneven_inputs")
_CLOCKS = [Api(f"time.{name}") for name in ("time", "monotonic", "perf_counter")]
_OF_SIZES = READS_NO_VALUES | {"requires_grad", "grad_fn", "isinstance"}
_OF_GRADIENTS = (*CLIPS, READ_GRAD)


class _Locality:
    """For each event: the event from which its result differs, or that ranks have agreed on it."""

    def __init__(self, trace: Trace) -> None:
        self.job = job_of(trace)
        self._states: dict[Event, Event | bool] = {}
        self._ways: dict[Value, tuple[list[Value], list[Event]]] = {}
        self._shared_at: dict[Value, int] = {}  # the tensors that a collective has overwritten
        trained = [call for call, _ in synced_passes(trace).values()]
        batches = trace.find(COLLATE, f"{MOVING_LOADER}.__iter__")
        drawn = (each for each in batches if _draws_own_data(self.job, each))
        self._seeds = {
            e: call for call in (*trained, *drawn) for e in trace.events[call.index : call.stop]
        }
        opened: set[int] = set()
        for event in filter(_may_share, trace.find(*COLLECTIVES, UNKNOWN_CALL)):
            for each in (one for v in event.inputs for one in (v, *members(v, opened))):
                self._shared_at.setdefault(memory_of(each), event.index)

    def state(self, value: Value, at: int) -> Event | bool:
        """Where it starts to differ, or else whether it was agreed on. One such path is enough."""
        if type(value) is Const:
            return False
        memories, made = self._ways_of(value)
        if any(self._shared_at.get(each, at) < at for each in memories):
            return True
        states = [self._state_of(each) for each in made]
        return True in states or next(filter(None, states), False)

    def _state_of(self, event: Event) -> Event | bool:
        if event not in self._states:
            self._states[event] = False  # a result may be among its own inputs
            self._states[event] = self._derived(event)
        return self._states[event]

    def _derived(self, event: Event) -> Event | bool:
        if _may_share(event) or event.name in _OF_SIZES or event.op in _OF_GRADIENTS:
            return False
        if event.op == "operator.in" and as_text(event.receiver):  # a key is there on all ranks
            return False
        if event.op in EXCHANGES or _is_unseen(event):
            return True
        if event.args.get("callee") in _CLOCKS:
            return event
        seed = self._seeds.get(event)
        is_drawn = not event.inputs and not event.op.startswith("operator.")
        if seed and (is_drawn or any(map(self._is_new_data, event.inputs))):
            return seed
        is_agreed = False
        for each in event.inputs:
            if isinstance(state := self.state(each, event.index), Event):
                return state
            is_agreed |= state
        return is_agreed

    def _is_new_data(self, value: Value) -> bool:
        """Whether it is neither a module's own state, nor computed in sight from what is known."""
        if isinstance(value, Symbol) and value.reason is Reason.OPTION:
            return False
        made = self._ways_of(value)[1]
        seen = (is_in_constructor(e) or (e in self._seeds and not _is_unseen(e)) for e in made)
        return not (is_parameter(value) or (made and all(seen)))

    def _ways_of(self, value: Value) -> tuple[list[Value], list[Event]]:
        if value not in self._ways:
            ways = [each for each in self.job.members(value) if not is_parameter(each)]
            made = [each for each in map(origin, ways) if each]
            self._ways[value] = list(map(memory_of, (value, *ways))), made
        return self._ways[value]


def _is_unseen(event: Event) -> bool:
    return event.op == UNKNOWN_CALL and not _passes_data_on(event["callee"])


def _may_share(event: Event) -> bool:
    return event.op in COLLECTIVES or (event.dropped and _is_unseen(event))


def _passes_data_on(callee: Value) -> bool:
    is_criterion = isinstance(callee, Symbol) and callee.reason is Reason.PARAMETER
    is_tensor_method = isinstance(callee, Bound) and presumed(callee.receiver) is not None
    is_torch = isinstance(callee, Api) and callee.name.rpartition(".")[0] == "torch"
    return is_criterion or is_tensor_method or is_torch or LIBRARY.only_reads(callee)


def _draws_own_data(job: Job, event: Event) -> bool:
    if event.op != COLLATE:  # a framework has prepared the loader
        return True
    samplers = job.members(setting_of(event.receiver, "sampler"))
    return any(isinstance(each, Instance) and each.is_a(DISTRIBUTED_SAMPLER) for each in samplers)


@once
def _locality(trace: Trace) -> _Locality:
    return _Locality(trace)


def differs_from(trace: Trace, value: Value, at: int) -> Event | None:
    """What makes a value, or the outcome of a test, differ by rank at the event numbered `at`."""
    if not meetings_in(trace):
        return None
    states = (_locality(trace).state(each, at) for each in _measured(value))
    return next((each for each in states if isinstance(each, Event)), None)


def differs_at(trace: Trace, value: Value, use: Event) -> Event | None:
    return differs_from(trace, value, use.index)


def _measured(test: Value) -> Iterator[Value]:
    """The subjects of a test, less those of which it asks only whether they are there."""
    if not isinstance(test, Predicate):
        yield test
    elif test.operator not in ("isinstance", "contains") and NONE not in test.operands:
        for each in test.operands:
            yield from _measured(each)


def _is_own_sum(job: Job, value: Value) -> bool:
    """Whether one rank adds it up alone. Of a constant, only the statement is known."""
    if made := origin(value):
        return made.op == "operator.add" and job.only_rank(made.guard) is not None
    return isinstance(getattr(value, "node", None), ir.AugmentedAssign)


def _is_counted_by_one(job: Job, test: Value, depth: int = 0) -> bool:
    """Whether it reads a number that only one rank has changed."""
    for subject in _measured(test) if depth < 5 else ():
        ways, made = alternatives_of(subject), origin(subject)
        is_number = not presumed(subject) and not is_rank(subject)
        if is_number and any(
            job.only_rank(guard) is not None and _is_own_sum(job, each) for guard, each in ways
        ):
            return True
        parts = [each for _, each in ways] or (
            operands_of(made) if made and made.op.startswith("operator.") else []
        )
        if any(_is_counted_by_one(job, each, depth + 1) for each in parts):
            return True
    return False


class Disagreement(NamedTuple):
    """`source` is None where the test reads a number that only one rank keeps."""

    turn: Turn
    source: Event | None
    meeting: Meeting


def _expects_uneven_inputs(trace: Trace, place: ir.Node) -> bool:
    """Inside `join`, a rank that has finished answers the collectives of the others."""
    module = trace.files.get(place.source)
    blocks = (
        each for each in (ancestors(module, place) if module else ()) if type(each) is ir.With
    )
    managers = (item.manager for each in blocks for item in each.items)
    return any(isinstance(e, ir.Call) and getattr(e.callee, "name", "") in _JOINS for e in managers)


def disagreements(trace: Trace) -> Iterator[Disagreement]:
    """The tests that may come out differently by rank, and decide whether one gets to a meeting."""
    job = job_of(trace)
    for turn in trace.turns if meetings_in(trace) else ():
        if not isinstance(turn.node, (ir.If, ir.While)) or job.splits(turn.test):
            continue
        if (
            job.only_rank(turn.guard) is not None
            or not job.runs(turn.guard)
            or trace.store.assumed_of(turn.guard)
        ):
            continue
        if not isinstance(turn.test, Const) and (meeting := _decided_by(trace, turn)):
            if _expects_uneven_inputs(trace, turn.node):
                continue
            source = differs_from(trace, turn.test, turn.start)
            if source or _is_counted_by_one(job, turn.test):
                yield Disagreement(turn, source, meeting)


def _decided_by(trace: Trace, turn: Turn) -> Meeting | None:
    if isinstance(turn.node, ir.While):
        return next(iter(meetings_between(trace, turn.start, turn.region.stop)), None)
    inside = [e for e in meetings_between(trace, turn.start, turn.stop) if not e.event.speculative]
    arms = [
        [e for e in inside if guards.decide(turn.test, e.event.guard) is o] for o in (True, False)
    ]
    if all(arms):
        return None
    if any(arms):
        return (
            None if turn.ends else (arms[0] or arms[1])[0]
        )  # else it may stand in for a later one
    skipped = (skipped_by(trace, each, turn.guard) for each in _jumps_within(trace, turn))
    return next(filter(None, skipped), None) if len(turn.ends) < 2 else None


@once
def _jumps_by_region(trace: Trace) -> dict[Region, list[Turn]]:
    found = defaultdict(list)
    for jump in jumps_in(trace):
        found[jump.region].append(jump)
    return found


def _jumps_within(trace: Trace, turn: Turn) -> Iterator[Turn]:
    """Those that leave the `if`, and not just a loop inside it."""
    for jump in _jumps_by_region(trace).get(turn.region, ()):
        if turn.node.contains(jump.node) and turn.start <= jump.start <= turn.stop:
            yield jump


def skipping_handlers(trace: Trace) -> Iterator[tuple[ir.Handler, Meeting]]:
    """The handlers that go on to the next batch after a failure on the way to a backward pass."""
    for jump in jumps_in(trace) if synced_passes(trace) else ():
        module = trace.files.get(jump.node.source)
        if not module or not isinstance(jump.node, ir.Jump) or jump.node.keyword != "continue":
            continue
        for handler, attempt in pairwise(ancestors(module, jump.node)):
            if isinstance(handler, ir.Handler) and isinstance(attempt, ir.Try):
                near = meetings_between(trace, jump.region.start, jump.region.stop)
                placed = [(each, written_in(each.event, jump.region)) for each in near]
                tried = [
                    e
                    for e, at in placed
                    if e.kind == "backward" and any(s.contains(at) for s in attempt.body)
                ]
                if tried and not any(handler.contains(at) for _, at in placed):
                    yield handler, tried[0]
