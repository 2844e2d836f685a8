"""The state of an optimizer, which does not move with its parameters."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Place, presumed
from torchlint.domain.values import Cell, as_number
from torchlint.facts.absence import is_mentioned, may_be_touched
from torchlint.facts.devices.moves import MODULE_MOVES
from torchlint.facts.order import during, first_after, last_before
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace, once_for_each
from torchlint.libraries.frameworks.engines import PREPARE_ONE
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.module import parameters
from torchlint.libraries.pytorch.optim import CONSTRUCTORS, OPTIMIZER, STEP

LOAD_STATE = f"{OPTIMIZER}.load_state_dict"
MAKE_STATE = (LOAD_STATE, STEP, "torch.optim.Adagrad")


def _makes_state(trace: Trace, event: Event) -> bool:
    """A step does so only for parameters with a gradient."""
    return event.op != STEP or bool(last_before(trace.find(BACKWARD), event, event.region.entry))


def _built_on_cpu(trace: Trace, optimizer: Instance) -> set[Cell]:
    """The parameters that were on the CPU when it got them, if it keeps any state for them."""
    built = next((each for each in trace.find(*CONSTRUCTORS) if each.receiver is optimizer), None)
    if built is None or (built.name == "SGD" and not as_number(built["momentum"])):
        return set()
    given = filter(None, map(presumed, built.inputs))
    return {each.identity for each in given if each.device is Place.CPU}


@once_for_each
def _identities(move: Event) -> set[Cell]:
    module = move.receiver
    return {each.identity for each in parameters(module)} if isinstance(module, Instance) else set()


def _trains_on_gpu(trace: Trace, move: Event, step: Event, held: set[Cell]) -> bool:
    used = filter(None, (presumed(v) for each in trace.between(move, step) for v in each.inputs))
    return any(each.identity in held and each.device is Place.GPU for each in used)


def move_after_state(trace: Trace, event: Event) -> tuple[Event, Event] | None:
    """The move that leaves behind the state which an event made, and the step that fails."""
    optimizer, entry = event.receiver, event.region.entry
    held = _built_on_cpu(trace, optimizer) if isinstance(optimizer, Instance) else set()
    moves = [each for each in trace.find(*MODULE_MOVES) if held and held & _identities(each)]
    if not moves or moves[0].index < event.index or is_mentioned(trace, entry, "state"):
        return None
    own = [each for each in trace.find(*MAKE_STATE) if each.receiver is optimizer]
    made = [each for each in own if each.index < moves[0].index and _makes_state(trace, each)]
    if event not in ([each for each in made if each.op == LOAD_STATE] or made[:1]):
        return None
    move = first_after(moves, event, entry)
    step = first_after([each for each in own if each.op == STEP], move, entry) if move else None
    if move is None or step is None or may_be_touched(trace, event.stop, step.index, optimizer):
        return None
    if any(
        optimizer in operands_of(e) for e in during(trace.find(PREPARE_ONE), event.stop, step.index)
    ):
        return None  # that moves the state
    is_reloaded = any(
        each.op == LOAD_STATE and move.index < each.index < step.index for each in own
    )
    if not is_reloaded and _trains_on_gpu(trace, move, step, held):
        return move, step
    return None
