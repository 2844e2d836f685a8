"""The wrappers that keep ranks in step, and what runs through them."""

from bisect import bisect_left
from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import UNKNOWN_CALL, Event, Region
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import current
from torchlint.domain.values import FALSE, NONE, TRUE, Api, Cell, Items, Reason, Value, number_kind
from torchlint.facts.absence import is_mentioned, may_be_touched
from torchlint.facts.control import calls_around, may_coincide
from torchlint.facts.distributed.ranks import is_rank, job_of, minds_ranks
from torchlint.facts.graph import cells_of, graph_behind, is_opaque, is_parameter
from torchlint.facts.objects import defines
from torchlint.facts.order import during, held_by, in_order, round_with, rounds_around
from torchlint.facts.trace import Trace, once
from torchlint.facts.training.updates import cells_held, identities, steps_in, steps_using
from torchlint.libraries.frameworks.engines import PREPARED
from torchlint.libraries.frameworks.ranks import EXCHANGES
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.distributed.collectives import COLLECTIVES
from torchlint.libraries.pytorch.distributed.sharding import FSDP, FULLY_SHARD
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, buffers, modules
from torchlint.libraries.pytorch.wrappers import (
    DATA_PARALLEL,
    DISTRIBUTED,
    HIDDEN_ATTRIBUTE,
    NO_SYNC,
    SYNCS,
    WRAPPED,
)
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors


@once
def wrappings(trace: Trace) -> list[Event]:
    """Each time that a model is wrapped or sharded for a job. The receiver is what gets called."""
    kinds = (DISTRIBUTED, FSDP, FULLY_SHARD, *([PREPARED] if minds_ranks(trace) else ()))
    job = job_of(trace)
    return [
        each
        for each in trace.find(*kinds)
        if each.args.get("process_group", NONE) == NONE or "process_group" not in each.given
        if WRAPPED in each.args and job.runs(each.guard) and "mesh" not in each.given
    ]


def is_sharding(wrapping: Event) -> bool:
    return wrapping.op in (FSDP, FULLY_SHARD)


def wrapped_cells(wrapping: Event) -> set[Cell]:
    held = wrapping[WRAPPED]
    return cells_of(held.values) if isinstance(held, Items) else set()


@once
def wrapped_calls(trace: Trace) -> list[tuple[Event, Event]]:
    """Each call of a wrapped model, with its wrapping."""
    made = {id(each.receiver): each for each in wrappings(trace)}
    calls = trace.find(MODULE_CALL, f"{DISTRIBUTED}.forward", f"{FSDP}.forward") if made else []
    found: list[tuple[Event, Event]] = []
    for call in calls:
        wrapping = made.get(id(call.receiver))
        is_inside = bool(found) and call.index < found[-1][0].stop
        if wrapping and wrapping.index < call.index and not is_inside:
            found.append((call, wrapping))
    return found


@once
def synced_passes(trace: Trace) -> dict[Event, tuple[Event, Event]]:
    """The backward passes that run through a wrapper, each with that call and its wrapping."""
    calls = [each for each in wrapped_calls(trace) if each[0].grad_enabled is not False]
    found = {}
    for backward in trace.find(BACKWARD) if calls else ():
        near = [
            each for each in calls if backward.region.entry.start <= each[0].index < backward.index
        ]
        indices = sorted(each.index for each in graph_behind(backward).events) if near else []
        for call, wrapping in reversed(near):
            is_in_graph = bisect_left(indices, call.index) < bisect_left(indices, call.stop)
            if is_in_graph and may_coincide(call, backward):
                found[backward] = call, wrapping
                break
    return found


def sync_flag(trace: Trace, call: Event) -> Value:
    """Whether the backward pass of a wrapper's call will reduce the gradients."""
    flags = (
        each.args[SYNCS] for each in trace.events[call.index : call.index + 2] if SYNCS in each.args
    )
    return next(flags, TRUE)


def shares_buffers(wrapping: Event) -> bool:
    """Whether a `DistributedDataParallel` is sure to broadcast something when it is called."""
    options = (
        wrapping.args.get(each, NONE) for each in ("broadcast_buffers", "forward_sync_buffers")
    )
    is_on = wrapping.op in (DISTRIBUTED, PREPARED) and all(each in (NONE, TRUE) for each in options)
    models = members(wrapping["module"]) if is_on else []
    return bool(models) and all(
        isinstance(model, Instance)
        and "_ddp_params_and_buffers_to_ignore" not in model.slots
        and any(
            guards.implies({**wrapping.guard, **model.guard}, e.identity.guard)
            for e in buffers(model)
        )
        for model in models
    )


def bypassed_by(trace: Trace, backward: Event) -> tuple[Event, Event, ir.Node] | None:
    """A wrapping, the event that trains its parameters without it, and the call of the model."""
    scope = round_with(backward, steps_in(trace))
    called = {
        wrapping
        for call, wrapping in wrapped_calls(trace)
        if scope.holds(call) and call.grad_enabled is not False
    }
    by_hand = trace.find(*COLLECTIVES, *EXCHANGES)
    for wrapping in wrappings(trace):
        is_idle = not any(
            (e.node is wrapping.node and not may_coincide(e, wrapping))
            or wrapped_cells(wrapping) & wrapped_cells(e)
            for e in called
        )
        if (
            is_sharding(wrapping)
            or not is_idle
            or not backward.region.entry.start <= wrapping.index < scope.start
        ):
            continue
        cells, graph = wrapped_cells(wrapping), graph_behind(backward)
        step = next(
            (each for each in steps_using(trace, backward) if cells & cells_held(each)), None
        )
        if (
            not step
            or not may_coincide(wrapping, backward)
            or during(by_hand, backward.index, step.index)
        ):
            continue
        if may_be_touched(trace, scope.start, step.index, wrapping.receiver) or _reads_through(
            trace, wrapping, scope
        ):
            continue
        users = [each for each in graph.events if cells & cells_of(each.inputs)]
        users = [
            e
            for e in users
            if may_coincide(e, wrapping) and job_of(trace).runs(e.guard) and not e.speculative
        ]
        if users and not cells.isdisjoint(graph.leaves):
            first = min(users, key=lambda each: each.index)
            outer = (
                each
                for each in held_by(trace.find(MODULE_CALL), scope)
                if each.index <= first.index < each.stop
            )
            call = next(outer, first)
            parts = modules(wrapping.receiver) if isinstance(wrapping.receiver, Cell) else []
            methods = [
                e.node for e in calls_around(call) if e.receiver in parts and e.start >= scope.start
            ]
            return wrapping, call, (methods or [call.node])[-1]
    return None


def _reads_through(trace: Trace, wrapping: Event, scope: Region) -> bool:
    """Then the rule for attributes behind a wrapper has the cause."""
    reads = held_by(trace.find(f"{PREPARED}.__getattr__", HIDDEN_ATTRIBUTE), scope)
    return any(each.receiver is wrapping.receiver for each in reads)


def left_out(trace: Trace, wrapping: Event) -> list[Value]:
    """The layers and parameters of a wrapped model that no backward pass through it reaches."""
    passes = [(b, call) for b, (call, made) in synced_passes(trace).items() if made is wrapping]
    if not passes or not any(rounds_around(backward) for backward, _ in passes):
        return []
    used: set[Cell] = set()
    for backward, call in passes:
        graph, events = graph_behind(backward), trace.events[call.index : backward.index]
        if any(each.fault or _hides_calls(each) for each in events):
            return []
        used |= graph.leaves.keys()
        if graph.unknowns or not graph.is_fully_seen:
            used |= cells_of(value for each in events for value in each.inputs)
    trained = {
        each.identity
        for each in getattr(wrapping[WRAPPED], "values", ())
        if each.requires_grad and each.origin
    }
    found: list[Value] = []
    for module in modules(wrapping.receiver) if isinstance(wrapping.receiver, Cell) else ():
        own = [each for each in map(current, module.slots.values()) if is_parameter(each)]
        is_stock = isinstance(module, Instance) and isinstance(module.cls, Api)
        for part, held in [(module, own)] if is_stock else [(each, [each]) for each in own]:
            cells = cells_of(held)
            if cells & trained and not cells & used and guards.follows_defaults(module.guard):
                found.append(part)
    return found


def _hides_calls(event: Event) -> bool:
    if event.op == UNKNOWN_CALL:
        return (
            not LIBRARY.only_reads(event["callee"]) and not isinstance(event["callee"], Api)
        ) or bool(event.reached)
    return is_opaque(event) and event.stop <= event.index + 1


def late_switch(trace: Trace, backward: Event) -> tuple[Event, Event] | None:
    """A wrapper's call, and what turns its syncing off between that and the backward pass."""
    call, wrapping = synced_passes(trace)[backward]
    if sync_flag(trace, call) == FALSE or is_sharding(wrapping):
        return None
    entered = (e for e in trace.find(f"{NO_SYNC}.__enter__") if e["wrapper"] is call.receiver)
    assigned = (e for e in trace.assignments_to(SYNCS) if e["owner"] is call.receiver)
    switches = in_order(entered, assigned)
    late = during(switches, call.stop, backward.index)
    is_early = during(switches, round_with(backward, [call]).start, call.index)
    is_closed = during(trace.find(f"{NO_SYNC}.__exit__"), call.stop, backward.index)
    return (call, late[0]) if late and not is_early and not is_closed else None


def outdated_optimizers(trace: Trace, wrapping: Event) -> Iterator[tuple[Event, Event]]:
    """Each optimizer that holds what a sharding has replaced, with its first step."""
    is_replaced = wrapping.op == FULLY_SHARD or wrapping.args.get("use_orig_params") == FALSE
    entry = wrapping.region.entry
    for made in (
        during(trace.find(*optim.CONSTRUCTORS), entry.start, wrapping.index) if is_replaced else ()
    ):
        earlier = during(trace.find(FSDP, FULLY_SHARD), entry.start, made.index)
        held = identities(made) - {cell for each in earlier for cell in wrapped_cells(each)}
        steps = during(trace.find(optim.STEP), wrapping.index, entry.stop)
        step = next(
            (e for e in steps if e.receiver is made.receiver and may_coincide(e, wrapping)), None
        )
        if (
            step
            and held & wrapped_cells(wrapping)
            and may_coincide(made, wrapping)
            and not may_be_touched(trace, wrapping.index, step.index, made.receiver)
        ):
            yield made, step


def wrapping_beside(trace: Trace, read: Event) -> Event | None:
    """Where options leave a model bare on the path of a read of its `module`, the other path."""
    model = read["owner"]
    if (
        not isinstance(model, Instance)
        or not LIBRARY.knows_all(model.lineage)
        or defines(model, "__getattr__")
    ):
        return None
    for made in during(trace.find(DISTRIBUTED, DATA_PARALLEL), 0, read.index):
        own = {test: held for test, held in made.guard.items() if read.guard.get(test) is not held}
        asked = {each for test in made.guard for each in guards.subjects(test)}
        others = {each for test in read.guard for each in guards.subjects(test)} - asked
        is_plain = all(number_kind(each) and not is_setting(each) for each in others)
        if (
            made["module"] is model
            and own
            and guards.is_free(own)
            and is_plain
            and not may_coincide(made, read)
        ):
            return made
    return None


def is_setting(subject: Value) -> bool:
    """Whether a test of it may be another way to ask if the job is distributed."""
    is_counter = number_kind(subject) in ("int", "float", "number") and not any(
        getattr(each, "reason", Reason.COMPUTED) is not Reason.COMPUTED for each in members(subject)
    )
    return not is_counter and not is_rank(subject)


def is_stepped_everywhere(trace: Trace, tick: Event) -> bool:
    """Whether all ranks train a wrapped model with the optimizer of a scheduler that steps.

    Not so if the program may hand the rate from rank to rank, or has the others step elsewhere.
    """
    job, wrapped = (
        job_of(trace),
        {cell for each in wrappings(trace) for cell in wrapped_cells(each)},
    )
    steps = [each for each in trace.find(optim.STEP) if each.receiver is tick.args.get("optimizer")]
    is_shared = any(
        job.only_rank(each.guard) is None and wrapped & cells_held(each) for each in steps
    )
    ticks = (each for each in trace.find(tick.op) if each.receiver is tick.receiver)
    has_counterpart = len({job.only_rank(each.guard) for each in ticks}) > 1
    scope = round_with(tick, steps)
    sent = during(trace.find(*COLLECTIVES), tick.index, scope.stop)
    is_sent = any(each.name.startswith("broadcast") for each in sent)
    return (
        is_shared
        and not has_counterpart
        and not (is_sent and is_mentioned(trace, scope, "param_groups"))
    )


def is_unwrapped_otherwise(trace: Trace, read: ir.Attribute) -> bool:
    """Whether a test picks between this read and the same one through `.module`.

    Whatever it asks, it is then the program's test of whether the model is wrapped.
    """
    module, twin = trace.files.get(read.source), f"{read.value.text}.module.{read.name}"
    around = ancestors(module, read) if module else ()
    nearest = next((e for e in around if isinstance(e, (ir.If, ir.Conditional))), None)
    return nearest is not None and any(each.text == twin for each in ir.walk(nearest))
