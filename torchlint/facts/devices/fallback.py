"""The path of a program that falls back to the CPU."""

from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import ASSIGN, Event, Region
from torchlint.domain.tensors import Device
from torchlint.domain.values import NONE, as_text, number_kind
from torchlint.facts.absence import attributes_in
from torchlint.facts.callers import may_be_caught
from torchlint.facts.control import always_with, decided_tests, passes_around
from torchlint.facts.data.saved_files import LOADS_OF_STATE, loaded_by
from torchlint.facts.devices.choices import devices_named
from torchlint.facts.distributed.ranks import is_rank
from torchlint.facts.order import during, in_order
from torchlint.facts.trace import Trace, once
from torchlint.facts.uses import calls_of
from torchlint.libraries.pytorch.checkpoints import SAVE
from torchlint.libraries.pytorch.distributed.ranks import START
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, statement_of

_HAS_GPU = "torch.cuda.is_available"
_NEED_CUDA = [
    f"torch.cuda.{name}"
    for name in """synchronize set_device current_device get_device_name get_device_properties
    get_device_capability reset_peak_memory_stats mem_get_info Event Stream current_stream
    get_rng_state memory_summary ipc_collect""".split()
]


@once
def fallbacks(trace: Trace) -> list[Event]:
    """The assignments that name a GPU if there is one, and else the CPU."""
    asked = trace.find(_HAS_GPU)
    return [
        each
        for each in (trace.find(ASSIGN) if asked else ())
        if isinstance(each["value"], Device) or "cuda" in (as_text(each["value"]) or "")
        if during(asked, each.region.entry.start, each.index) and each.node.source in trace.files
        if _picks_device(trace.files[each.node.source], each.node)
    ]


def _picks_device(module: ir.Module, target: ir.Node) -> bool:
    """By a conditional expression, or by an `if` with the CPU in another arm or before it."""
    match ancestors(module, target):
        case [ir.Assign(value=value), *_] if {"cuda", "cpu"} <= devices_named(module, value):
            return True
        case [ir.Assign(), ir.If() as choice, *_] if "is_available" in attributes_in(choice.test):
            _, block = statement_of(module, choice) or (choice, [choice])
            near = [*block[: block.index(choice)][-1:], *ir.walk(choice)]
            own = (e for e in near if isinstance(e, ir.Assign) and e.targets[0].text == target.text)
            return any("cpu" in devices_named(module, each.value) for each in own)
    return False


def fallback_before(trace: Trace, event: Event) -> Event | None:
    """The choice of the CPU from which a run gets to an event whatever it has chosen."""
    entry = event.region.entry
    choice = next((e for e in fallbacks(trace) if entry.start <= e.index < event.index), None)
    if choice is None or event.speculative or may_be_caught(trace, event):
        return None
    asked = (each for test in event.guard for each in guards.subjects(test))
    if any(number_kind(each) in (None, "bool") or is_rank(each) for each in asked) or decided_tests(
        trace, event
    ):
        return None
    if any(_counts_gpus(trace, each) for each in passes_around(event)):
        return None
    module = trace.files.get(event.node.source)
    around = ancestors(module, event.node) if module else []
    return (
        None if any(isinstance(each, (ir.Conditional, ir.Logical)) for each in around) else choice
    )


def _counts_gpus(trace: Trace, one_pass: Region) -> bool:
    """A loop over the machine's GPUs has no pass where there is none."""
    written = getattr(one_pass.loop and one_pass.loop.iterable, "node", None)
    bounds = (each for made in trace.at(written) for each in made.inputs) if written else ()
    return any(getattr(each, "name", "") == "torch.cuda.device_count" for each in bounds)


def cuda_only_calls(trace: Trace) -> Iterator[tuple[Event, Event]]:
    """The first in each entry point, unless the program has insisted on a GPU by then."""
    told: set[Region] = set()
    for call in in_order(calls_of(trace, *_NEED_CUDA)) if fallbacks(trace) else ():
        entry, choice = call.region.entry, fallback_before(trace, call)
        if choice and entry not in told and not _insists_on_gpu(trace, entry.start, call):
            told.add(entry)
            yield call, choice


def _insists_on_gpu(trace: Trace, start: int, call: Event) -> bool:
    def insists(event: Event) -> bool:
        module = trace.files.get(event.node.source) if event.op == _HAS_GPU else None
        found = statement_of(module, event.node) if module else None
        return (
            event.name == "cuda"
            or event.op == START
            or bool(found and isinstance(found[0], ir.Assert))
        )

    earlier = filter(insists, trace.events[start : call.index])
    return any(always_with(call, each) and not decided_tests(trace, each) for each in earlier)


def restores_weights(trace: Trace, load: Event) -> bool:
    """Whether a file that this run has not written goes into a model."""
    uses = during(trace.find(*LOADS_OF_STATE), load.index, load.region.entry.stop)
    is_restored = any(loaded_by(each.args.get("state_dict", NONE)) is load for each in uses)
    return is_restored and not trace.find(SAVE)
