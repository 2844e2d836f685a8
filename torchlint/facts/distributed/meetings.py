"""Where ranks wait for one another, and who does not come."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.domain import guards
from torchlint.domain.events import Event, Region, Turn
from torchlint.domain.values import FALSE, NONE, TRUE, Guard
from torchlint.facts.absence import unseen_calls
from torchlint.facts.control import calls_around, may_coincide, written_in
from torchlint.facts.data.accesses import accesses_in
from torchlint.facts.distributed.ranks import job_of, minds_ranks, splitting_turn
from torchlint.facts.distributed.wrapping import (
    is_sharding,
    shares_buffers,
    sync_flag,
    synced_passes,
    wrapped_calls,
    wrappings,
)
from torchlint.facts.order import during, rounds_around
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace, once
from torchlint.facts.uses import calls_of
from torchlint.libraries.frameworks.engines import ACCELERATOR
from torchlint.libraries.frameworks.lightning import LOG, LOG_DICT
from torchlint.libraries.frameworks.ranks import BARRIERS, BROADCAST_OBJECTS, EXCHANGES
from torchlint.libraries.pytorch.checkpoints import STATE_DICT
from torchlint.libraries.pytorch.distributed.collectives import COLLECTIVES
from torchlint.libraries.pytorch.distributed.sharding import FSDP, FULL_TENSOR
from torchlint.libraries.pytorch.processes import SPAWN
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_CHECKPOINTS = "torch.distributed.checkpoint"
_BARRIER = "barrier"
BROADCASTS_BUFFERS = "broadcasts the buffers"


class Meeting(NamedTuple):
    """Only meetings of one `kind` pair up. `reason` ends the words "which ..."."""

    event: Event
    kind: str
    reason: str = ""

    @property
    def name(self) -> str:
        node = self.event.node
        written = node.callee.text if isinstance(node, ir.Call) else node.text
        is_short = len(written) <= 40 and "\n" not in written
        return f"`{written if is_short else self.event.name}`"


@once
def meetings_in(trace: Trace) -> list[Meeting]:
    job = job_of(trace)
    found = [each for each in (*_explicit(trace), *_hidden(trace)) if job.runs(each.event.guard)]
    return sorted(found, key=lambda each: each.event.index)


def _explicit(trace: Trace) -> Iterator[Meeting]:
    for event in trace.find(*COLLECTIVES, *BARRIERS, *EXCHANGES, BROADCAST_OBJECTS):
        if event.args.get("group", NONE) == NONE and not event.fault:
            is_barrier = event.op in BARRIERS or event.name.endswith(_BARRIER)
            yield Meeting(event, _BARRIER if is_barrier else event.name)
    for event in trace.find(LOG, LOG_DICT):
        if event.args.get("sync_dist") == TRUE and event.args.get("rank_zero_only") == FALSE:
            yield Meeting(event, "log", "reduces the value over all ranks")
    for event in trace.find(FULL_TENSOR, "torch.Tensor.full_tensor"):
        yield Meeting(event, "state", "gathers the shards")


def _hidden(trace: Trace) -> Iterator[Meeting]:
    made = wrappings(trace)
    for event in made:
        if not is_sharding(event):
            yield Meeting(event, "wrap", "broadcasts the weights")
    last: dict[Event, Event] = {}
    for call, wrapping in wrapped_calls(trace):
        before, last[wrapping] = last.get(wrapping), call
        if is_sharding(wrapping):
            yield Meeting(call, "forward", "gathers the shards")
        elif shares_buffers(wrapping) and (not before or before.grad_enabled is not False):
            yield Meeting(call, "forward", BROADCASTS_BUFFERS)
    for backward, (call, _) in synced_passes(trace).items():
        if sync_flag(trace, call) != FALSE:
            yield Meeting(backward, "backward", "averages the gradients")
    flat = {id(each.receiver) for each in made if each.op == FSDP}
    for event in trace.find(STATE_DICT):
        if id(event.receiver) in flat:
            yield Meeting(event, "state", "gathers the shards")
    if any(map(is_sharding, made)):
        for event in calls_of(trace, f"{_CHECKPOINTS}.state_dict.get_model_state_dict"):
            options = event.passed.keywords.get("options") if event.passed else None
            asked = origin(options.value) if options else None
            is_full = asked and asked.passed and asked.passed.keywords.get("full_state_dict")
            if is_full and is_full.value == TRUE:
                yield Meeting(event, "state", "gathers the shards")
        for event in calls_of(trace, f"{_CHECKPOINTS}.save"):
            if event.passed and event.passed.keywords.keys().isdisjoint(
                ("no_dist", "process_group")
            ):
                yield Meeting(event, "save", "plans the files with all ranks")


def meetings_between(trace: Trace, start: int, stop: int) -> list[Meeting]:
    found = meetings_in(trace)
    first, last = (bisect_left(found, at, key=lambda e: e.event.index) for at in (start, stop))
    return found[first:last]


def _route(event: Event) -> tuple[ir.Node, ...]:
    return (event.node, *(each.node for each in calls_around(event)))


def one_sided(trace: Trace) -> Iterator[tuple[Meeting, int, Turn]]:
    """The first meeting under each rank test that the other ranks have no counterpart for."""
    job, sided = job_of(trace), dict[object, tuple[Meeting, int]]()
    for meeting in meetings_in(trace):
        if (rank := job.only_rank(meeting.event.guard)) is not None:
            sided.setdefault((_route(meeting.event), rank), (meeting, rank))
    told: set[ir.Node] = set()
    for meeting, rank in _unpaired(list(sided.values())):
        event = meeting.event
        turn = splitting_turn(trace, event.guard, event.index)
        if (
            turn
            and turn.node not in told
            and not event.speculative
            and not _may_be_done_already(trace, event)
            and not _is_met_in_the_other_arm(trace, meeting, turn)
            and not _may_meet_unseen(trace, event.region.entry, 1 - rank)
        ):
            told.add(turn.node)
            yield meeting, rank, turn


def _is_met_in_the_other_arm(trace: Trace, meeting: Meeting, turn: Turn) -> bool:
    """That arm may be open to both ranks, where the test asks for more than the rank."""
    return any(
        each.kind == meeting.kind and not may_coincide(each.event, meeting.event)
        for each in meetings_between(trace, turn.start, turn.stop)
        if job_of(trace).only_rank(each.event.guard) is None
    )


def _may_be_done_already(trace: Trace, event: Event) -> bool:
    """Whether its function does this only under an unread test, and all ranks have called that."""
    call = next(iter(calls_around(event)), event.region.entry)
    own = (each for each in event.guard if each not in call.guard)
    if guards.is_free(dict.fromkeys(own, True)):
        return False
    earlier = (each for each in trace.at(event.node) if each.index < event.index)
    return any(job_of(trace).only_rank(each.guard) is None for each in earlier)


def _unpaired(sided: list[tuple[Meeting, int]]) -> list[tuple[Meeting, int]]:
    """Barriers pair one for one, like brackets. Any other may be served by a loop."""
    left: list[tuple[Meeting, int]] = []
    paired: list[tuple[Meeting, int]] = []
    for meeting, rank in sided:
        others = [each for each in sided if each[0].kind == meeting.kind and each[1] != rank]
        is_counted = meeting.kind == _BARRIER and not any(
            _waits_in_loop(e, meeting) for e, _ in others
        )
        partner = next((each for each in reversed(left) if each in others), None)
        if partner:
            left.remove(partner)
            paired += (partner, (meeting, rank))
        elif is_counted or not others:
            left.append((meeting, rank))
    return [
        (meeting, rank)
        for meeting, rank in left
        if not any(r == rank and not may_coincide(e.event, meeting.event) for e, r in paired)
    ]


def _waits_in_loop(meeting: Meeting, other: Meeting) -> bool:
    rounds = rounds_around(meeting.event)
    return bool(rounds) and not any(each.holds(other.event) for each in rounds[0][1].passes)


def _may_meet_unseen(trace: Trace, scope: Region, rank: int) -> bool:
    job = job_of(trace)
    return any(job.only_rank(e.guard) == rank for e in unseen_calls(trace, scope.start, scope.stop))


def skipped_by(trace: Trace, jump: Turn, guard: Guard) -> Meeting | None:
    """The first meeting of the ranks that do not take a `break`, `continue` or `return`."""
    keyword = jump.node.keyword if isinstance(jump.node, ir.Jump) else "return"
    is_left = (lambda each: not each.loop) if keyword == "return" else (lambda each: each.loop)
    region = next(filter(is_left, jump.region.outward()), None)
    if region is None:
        return None
    later = meetings_between(trace, jump.start, region.stop)
    if keyword == "break" and region.loop:
        later += meetings_between(trace, region.start, jump.start)
    job = job_of(trace)
    return next(
        (
            each
            for each in later
            if not each.event.speculative and job.only_rank(each.event.guard) is None
            if guards.compatible(each.event.guard, guard)
            and not guards.implies(each.event.guard, jump.guard)
        ),
        None,
    )


def jumps_in(trace: Trace) -> Iterator[Turn]:
    return (each for each in trace.turns if isinstance(each.node, (ir.Jump, ir.Return)))


def one_sided_jumps(trace: Trace) -> Iterator[tuple[Turn, int, Meeting]]:
    """The jumps that one rank takes alone, each with the meeting that the others then wait in."""
    job = job_of(trace)
    sided = (
        [(each, job.only_rank(each.guard)) for each in jumps_in(trace)]
        if meetings_in(trace)
        else []
    )
    for jump, rank in sided:
        if rank is None or trace.store.assumed_of(jump.guard):
            continue
        if any(r not in (None, rank) and e.region is jump.region for e, r in sided):
            continue
        parting = splitting_turn(trace, jump.guard, jump.start) or jump.region
        own = [
            e
            for e in meetings_between(trace, parting.start, jump.start)
            if job.only_rank(e.event.guard) == rank
        ]
        shared = {t: held for t, held in jump.guard.items() if not job.splits(t)}
        if not own and (meeting := skipped_by(trace, jump, shared)):
            yield jump, rank, meeting


def raced_loads(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """Each file that one rank writes and another reads, with nothing to make the reader wait."""
    job = job_of(trace)
    files = list(accesses_in(trace)) if wrappings(trace) or minds_ranks(trace) else []
    for load, path, _ in (each for each in files if not each.writes):
        saves = [each.event for each in files if each.writes and each.path == path]
        save = next(reversed(during(saves, load.region.entry.start, load.index)), None)
        if not save or job.only_rank(save.guard) != 0 or not job.reaches(load.guard, 1):
            continue
        waits = [each.event for each in meetings_between(trace, save.index, load.index)]
        waits += unseen_calls(trace, save.stop, load.index)
        waits += _waits_begun_before(trace, save)
        waits += during(trace.find(*COLLECTIVES), save.index, load.index)
        waits += (each for each in trace.find(SPAWN) if save.index < each.stop <= load.index)
        polls = (
            e
            for e in trace.turns
            if isinstance(e.node, ir.While) and save.index < e.start <= load.index
        )
        if not any(job.reaches(each.guard, 1) for each in waits) and not any(polls):
            yield save, load


def _waits_begun_before(trace: Trace, save: Event) -> Iterator[Event]:
    """Where the others still stand while rank 0 saves, as it comes there only afterwards."""
    job, start = job_of(trace), save.region.entry.start
    for first in during(trace.find(f"{ACCELERATOR}.main_process_first"), start, save.index):
        module = trace.files.get(first.node.source)
        match ancestors(module, first.node) if module else ():
            case [ir.WithItem(), ir.With() as block, *_] if first.region in save.region.outward():
                if block.contains(written_in(save, first.region)):
                    yield first
            case _:
                yield first
    earlier = [each.event for each in meetings_between(trace, start, save.index)]
    without = [each for each in earlier if not job.reaches(each.guard, 0)]
    yield from without[sum(job.only_rank(each.guard) == 0 for each in earlier) :]
