"""Where things are sent to a device, and which paths a run on a GPU takes."""

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.tensors import Place, presumed
from torchlint.domain.values import Symbol, Value
from torchlint.facts.control import always_with
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.nn.module import MODULE, TRAINING
from torchlint.libraries.pytorch.placement import asks_for_device

TENSOR_MOVES = ("torch.Tensor.to", "torch.Tensor.cuda")
MODULE_MOVES = (f"{MODULE}.to", f"{MODULE}.cuda")


def arrival(trace: Trace, moved: Value, use: Event) -> Event | None:
    """Where a tensor, or the module that computed it, came to the GPU."""
    made = (origin(each) for each in upstream(moved))
    earlier = (each for each in reversed(trace.find(*MODULE_MOVES)) if each.index < use.index)
    return next((each for each in made if each and each.op in TENSOR_MOVES), next(earlier, None))


def has_dropped_move(trace: Trace, values: tuple[Value, ...]) -> bool:
    """`x.to(device)` as a statement has a rule of its own."""
    wanted = {id(identity(each)) for each in values}
    moves = trace.find(*TENSOR_MOVES)
    return any(each.dropped and id(identity(each.receiver)) in wanted for each in moves)


def is_on_gpu_path(trace: Trace, event: Event) -> bool:
    guard = event.guard
    is_ruled_out = asks_for_device(guard) or not guards.compatible(guard, trace.gpu_world)
    return not is_ruled_out and not is_way_for_cpu(trace, event)


def is_way_for_cpu(trace: Trace, event: Event) -> bool:
    """Whether a flag leads here whose other branch says `.cuda()`, or fetches from the GPU."""
    flags = [each for each in event.guard if isinstance(each, Symbol) and each.name != TRAINING]
    moves = trace.find("torch.Tensor.cuda", f"{MODULE}.cuda") if flags else []
    if not flags or any(always_with(event, each) for each in moves):
        return False
    fetches = (each for each in trace.find("torch.Tensor.cpu") if _fetches_input(each, event))
    others = (each.guard for each in (*moves, *fetches))
    return any(other.get(flag) is (not event.guard[flag]) for other in others for flag in flags)


def _fetches_input(move: Event, event: Event) -> bool:
    on_gpu = (
        each for each in event.inputs if (like := presumed(each)) and like.device is Place.GPU
    )
    sources = {id(identity(source)) for each in on_gpu for source in upstream(each)}
    return id(identity(move.receiver)) in sources
