"""How each rank starts its group, and picks its device and its data."""

from collections.abc import Iterator
from functools import lru_cache

from torchlint.domain import guards
from torchlint.domain.events import ASSIGN, TEST, Event, Region
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.slots import AS_INT
from torchlint.domain.tensors import Device, Tensor, data_in
from torchlint.domain.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    Container,
    Items,
    Reason,
    Symbol,
    Value,
    items_of,
    kind_of,
)
from torchlint.facts.absence import called_name, unseen_calls
from torchlint.facts.batches import loaders_of, sources_of
from torchlint.facts.bindings import reads_of
from torchlint.facts.callers import may_be_caught
from torchlint.facts.control import decided_tests, may_coincide
from torchlint.facts.distributed.ranks import is_rank, job_of
from torchlint.facts.distributed.wrapping import is_setting
from torchlint.facts.graph import graph_behind, likely_carries_graph
from torchlint.facts.objects import setting_of
from torchlint.facts.order import during, held_by, in_order, rounds_around
from torchlint.facts.provenance import operands_of, origin, roots, subject_node, upstream
from torchlint.facts.trace import Trace, identity, once
from torchlint.facts.uses import calls_of
from torchlint.libraries.frameworks.engines import ACCELERATOR, FABRIC
from torchlint.libraries.frameworks.lightning import TRAINER
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.checkpoints import LOAD
from torchlint.libraries.pytorch.data import DISTRIBUTED_SAMPLER, ITERABLE_DATASET, LOADER
from torchlint.libraries.pytorch.devices import SET_DEVICE
from torchlint.libraries.pytorch.distributed.collectives import COLLECTIVES
from torchlint.libraries.pytorch.distributed.ranks import (
    GET_RANK,
    HAS_GROUP,
    LOCAL_RANK,
    PACKAGE,
    RANK,
    START,
    role_of,
)
from torchlint.libraries.pytorch.distributed.sharding import FSDP
from torchlint.libraries.pytorch.nn.module import MODULE, is_empty
from torchlint.libraries.pytorch.processes import SPAWN
from torchlint.libraries.pytorch.wrappers import DISTRIBUTED
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_SEEDS = ("torch.manual_seed", "torch.random.manual_seed")
_RANDOM = ("rand", "randn", "randint", "randperm", "normal", "random_split")
_TAKE_A_DEVICE = (SET_DEVICE, "torch.device", DISTRIBUTED, FSDP)
_MOVES = tuple(f"{of}.{name}" for of in ("torch.Tensor", MODULE) for name in ("to", "cuda"))
_ASKS_FOR_RANKS = (GET_RANK, f"{PACKAGE}.get_world_size", "os.getenv", "operator.getitem")
_NEED_GROUP = (*COLLECTIVES, GET_RANK, f"{PACKAGE}.get_world_size", DISTRIBUTED)


def without_group(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """The first use of the process group in a script that a path has no group for, with a start."""
    starts = [each for each in trace.find(START) if each.region.entry.node is trace.module]
    if (
        not starts
        or len(starts) < len(trace.find(START))
        or HAS_GROUP not in trace.store.lasting.slots
    ):
        return
    # A start under `if not is_initialized()` is skipped only where there is a group.
    is_certain = starts[0].guard in ({}, {trace.store.has_ranks: False})
    asked = {each for start in starts for test in start.guard for each in guards.subjects(test)}
    for use in held_by(trace.find(*_NEED_GROUP), starts[0].region.entry):
        subjects = {each for test in use.guard for each in guards.subjects(test)}
        earlier = [each for each in starts if each.index < use.index]
        if use.speculative or use.args.get(HAS_GROUP) == TRUE or (earlier and is_certain):
            continue
        if _is_method_of_starter(use, earlier):
            continue
        if may_be_caught(trace, use) or _may_start_unseen(trace, use):
            continue
        if not earlier:
            is_sure = (
                trace.store.has_ranks not in subjects
                and guards.implies(use.guard, starts[0].guard)
                and guards.implies(starts[0].guard, use.guard)
            )
        else:
            is_optional = len(starts) == 1 and starts[0].guard and guards.is_free(starts[0].guard)
            is_unasked = subjects.isdisjoint(asked) and not any(
                is_setting(e) or is_rank(e) for e in subjects
            )
            is_sure = bool(is_optional) and is_unasked and not decided_tests(trace, use)
        if is_sure:
            yield use, (earlier or starts)[0]
            return


def _is_method_of_starter(use: Event, starts: list[Event]) -> bool:
    """An object exists only on the paths on which its constructor ran."""
    made = {each.region.receiver for each in starts if _is_constructor(each.region)}
    return any(each.receiver in made for each in use.region.outward())


def _is_constructor(region: Region) -> bool:
    return region.function is not None and region.function.node.name == "__init__"


def _may_start_unseen(trace: Trace, use: Event) -> bool:
    calls = unseen_calls(trace, use.region.entry.start, use.index)
    started = during(
        trace.find(ACCELERATOR, FABRIC, TRAINER, f"{PACKAGE}.init_device_mesh"), 0, use.index
    )
    return bool(started) or any(
        e.dropped
        and not getattr(e["callee"], "name", "").startswith("torch.")
        and not isinstance(e["callee"], Bound)
        for e in calls
    )


def roles_of(trace: Trace, value: Value) -> set[str | None]:
    """What a number, a device or a text such as `f"cuda:{rank}"` holds of the job."""
    found = set[str | None]()
    for each in job_of(trace).members(value):
        made = origin(each) if kind_of(each) == "str" else None
        parts = [one for one in (operands_of(made) if made else [each]) if type(one) is not Const]
        for part in parts:
            found |= {role_of(part)} if part is each else roles_of(trace, part)
    return found


@once
def _is_for_one_machine(trace: Trace) -> bool:
    """It starts its own processes, or has them meet at the loopback address."""
    if trace.find(SPAWN) or not trace.find(START):
        return bool(trace.find(SPAWN))
    texts = (each for each in texts_in(trace.module) if isinstance(each, str))
    return any(e.removeprefix("tcp://").startswith(("127.0.0.1", "localhost")) for e in texts)


def rank_as_device(trace: Trace) -> Iterator[Event]:
    if _is_for_one_machine(trace):
        return
    for event in trace.find(*_TAKE_A_DEVICE, *_MOVES):
        given = [event.args[name] for name in event.given if name in event.args]
        listed = [one for each in given for one in (items_of(each) or Items((each,))).values]
        if not event.speculative and any(roles_of(trace, each) == {RANK} for each in listed):
            yield event
            return


def local_rank_as_global(trace: Trace) -> Iterator[Event]:
    for event in () if _is_for_one_machine(trace) else trace.find(START, DISTRIBUTED_SAMPLER):
        if not event.speculative and roles_of(trace, event["rank"]) == {LOCAL_RANK}:
            yield event


def before_set_device(trace: Trace, choice: Event) -> Event | None:
    """The first use of the current GPU that comes before a rank picks its own."""
    if not is_rank(choice["device"]) and not (
        isinstance(choice["device"], Device) and _names_rank(trace, choice)
    ):
        return None
    entry = choice.region.entry
    if during(trace.find(SET_DEVICE), 0, choice.index) or "CUDA_VISIBLE_DEVICES" in texts_in(
        trace.module
    ):
        return None
    start = 0 if entry.node is trace.module else entry.start
    return next(
        (
            e
            for e in trace.events[start : choice.index]
            if _uses_current_gpu(e) and may_coincide(e, choice)
        ),
        None,
    )


def _names_rank(trace: Trace, choice: Event) -> bool:
    made = (each for each in trace.find("torch.device") if each.index < choice.index)
    return any(is_rank(one) for each in made for one in each.args.values())


@lru_cache(maxsize=64)
def texts_in(module: ir.Module) -> set[object]:
    return {each.value for each in ir.walk(module) if isinstance(each, ir.Literal)}


def _uses_current_gpu(event: Event) -> bool:
    if event.speculative or not event.op.startswith("torch.") or not event.passed:
        return False
    given = event.passed.values()
    module = event.receiver if event.op in (f"{MODULE}.cuda", f"{MODULE}.to") else None
    if isinstance(module, Instance) and is_empty(module):
        return False  # there is nothing in it to move
    if event.name == "cuda":
        return len(given) == 1
    is_named = any(e == Const("cuda") or (isinstance(e, Device) and e.is_current) for e in given)
    return is_named and (isinstance(event.result, Tensor) or event.op in (*_MOVES, LOAD))


def unsharded_loader(trace: Trace, backward: Event) -> Instance | None:
    """The loader of a training loop, if it is sure to give every rank the same batches."""
    rounds, job = rounds_around(backward), job_of(trace)
    sources = [
        each
        for _, loop in rounds[:1]
        for each in sources_of(loop)
        if not isinstance(each, Container)
    ]
    loaders = loaders_of(rounds[0][1]) if rounds else []
    if len(loaders) != 1 or any(isinstance(each, Symbol) for each in sources):
        return None
    loader, start = loaders[0], backward.region.entry.start
    dataset = setting_of(loader, "dataset")
    samplers = [
        e for name in ("sampler", "batch_sampler") for e in job.members(setting_of(loader, name))
    ]
    made = next((each for each in trace.find(LOADER) if each.receiver is loader), None)
    if not made or not made.passed or made.passed.open or any(each != NONE for each in samplers):
        return None
    if (
        not isinstance(dataset, Instance)
        or dataset.is_a(ITERABLE_DATASET)
        or not LIBRARY.knows_all(dataset.lineage)
    ):
        return None
    if not isinstance(backward.region.entry.node, ir.Module):
        return None
    is_seeded = bool(during(in_order(calls_of(trace, *_SEEDS)), start, made.index))
    is_random = setting_of(loader, "shuffle") not in (NONE, FALSE) or any(
        map(_is_random, trace.events[start : made.index])
    )
    is_alike = (is_seeded or not is_random) and _first_pick_by_rank(trace) >= backward.index
    return loader if is_alike else None


@once
def _first_pick_by_rank(trace: Trace) -> int:
    return next((each.index for each in trace.events if _may_pick_by_rank(each)), len(trace.events))


def _is_random(event: Event) -> bool:
    return event.name in _RANDOM or "random" in getattr(event.args.get("callee"), "name", "").split(
        "."
    )


def _may_pick_by_rank(event: Event) -> bool:
    if (
        event.op in (ASSIGN, TEST, START, DISTRIBUTED_SAMPLER, *_TAKE_A_DEVICE, *_MOVES)
        or not event.passed
    ):
        return False
    callee = event.args.get("callee")
    is_plain = event.op.startswith(("operator.", "str", "int", "print")) and event.name != "getitem"
    is_logged = (
        callee and LIBRARY.only_reads(callee) and "seed" not in called_name(event) and event.dropped
    )
    return not is_plain and not is_logged and any(map(is_rank, event.passed.values()))


def cut_by_gather(trace: Trace, gather: Event) -> Event | None:
    """A backward pass that uses what was gathered, and never gets to the rank's own part."""
    received, own = list(gather.args.values())[:2]
    if gather.grad_enabled is False or not likely_carries_graph(own):
        return None
    pieces = {identity(each) for each in data_in([received])}
    makers = {origin(each) for each in roots(own)}
    for backward in during(trace.find(BACKWARD), gather.index, gather.region.entry.stop)[:1]:
        behind = upstream(
            backward.receiver,
            lambda each: getattr(origin(each), "name", "") not in ("detach", "data"),
        )
        if any(identity(each) in pieces for each in behind) and makers.isdisjoint(
            graph_behind(backward).events
        ):
            is_put_back = any(
                e.receiver is received
                for e in during(
                    trace.find("operator.setitem", "list.__setitem__"), gather.index, backward.index
                )
            )
            return None if is_put_back else backward
    return None


def use_of_result(trace: Trace, collective: Event) -> ir.Node | None:
    """Where the None that a collective returns is taken for its result."""
    module, written = trace.files.get(collective.node.source), subject_node(collective)
    if not module or collective.result != NONE or collective.dropped:
        return None
    match ancestors(module, collective.node)[:1]:
        case [ir.Assign(targets=[target]) as whole] if written and target.text == written.text:
            return whole
    for named in trace.assignments(collective.result):
        for read in (
            reads_of(trace.files[named.node.source], named.node)
            if named.node.source in trace.files
            else ()
        ):
            user = ancestors(trace.files[read.source], read)[0]
            if (
                isinstance(user, (ir.For, ir.Clause, ir.Subscript))
                and read.start > collective.node.start
            ):
                return read
    for event in trace.events[collective.stop : collective.region.entry.stop]:
        given = [getattr(each, "receiver", each) for each in event.args.values()]
        is_computing = event.op.startswith(("torch.", "NoneType.", "float")) or event.name in (
            "add",
            "sub",
            "mul",
            "truediv",
            "getitem",
        )
        if is_computing and any(
            type(each) is Const and each.node is collective.node for each in given
        ):
            return event.node
    return None


def outside_own_switch(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """In a function that nothing calls: a collective that ignores the option which others heed.

    That option means "distributed" if the function asks for its rank, or the number of ranks, only
    under it. Each comes with a collective that does heed it.
    """
    reads = [each for each in trace.find(*_ASKS_FOR_RANKS) if _tells_of_job(each.result)]
    for entry in dict.fromkeys(each.region.entry for each in reads):
        own, uses = held_by(reads, entry), held_by(trace.find(*COLLECTIVES), entry)
        if isinstance(entry.node, ir.Module) or held_by(trace.find(START), entry):
            continue
        options = (
            t
            for t, held in own[0].guard.items()
            if held and getattr(t, "reason", None) is Reason.PARAMETER
        )
        for option in (each for each in options if all(e.guard.get(each) for e in own)):
            heeding = next((each for each in uses if each.guard.get(option)), None)
            for use in (each for each in uses if entry.node.contains(each.node)):
                asked = {each for test in use.guard for each in guards.subjects(test)}
                if (
                    heeding
                    and option not in asked
                    and not use.speculative
                    and trace.store.has_ranks not in asked
                ):
                    yield use, heeding


def _tells_of_job(value: Value) -> bool:
    return role_of(setting_of(value, AS_INT)) is not None or role_of(value) is not None
