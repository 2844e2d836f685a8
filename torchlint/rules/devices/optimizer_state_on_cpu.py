from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Place, presumed
from torchlint.domain.values import Cell, Instance, as_number
from torchlint.facts.absence import is_mentioned, may_be_touched
from torchlint.facts.moves import MODULE_MOVES
from torchlint.facts.order import first_after, last_before
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.module import parameters
from torchlint.libraries.pytorch.optim import CONSTRUCTORS, OPTIMIZER, STEP
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import LATER_DEVICE_ERROR, shows

_LOAD = f"{OPTIMIZER}.load_state_dict"
_MAKE_STATE = (_LOAD, STEP, "torch.optim.Adagrad")


@rule(
    "TL507",
    "optimizer-state-on-cpu",
    Severity.ERROR,
    on=_MAKE_STATE,
    remedy="move the model before the optimizer's state is loaded",
    symptom=shows("state_left_behind", "device"),
)
def optimizer_state_on_cpu(event: Event, trace: Trace) -> Iterator[Finding]:
    """An optimizer's state is loaded or made before its model goes to the GPU.

    `load_state_dict`, the first step and the constructor of `Adagrad` put the state where the
    parameters are at that moment. Moving the model later leaves the running averages on the CPU,
    and the next step raises.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 2)
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.load_state_dict(torch.load("optimizer.pt"))
    model.cuda()
    model(torch.ones(4).cuda()).sum().backward()
    optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 2).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.load_state_dict(torch.load("optimizer.pt"))
    model(torch.ones(4).cuda()).sum().backward()
    optimizer.step()
    ```
    """
    optimizer, entry = event.receiver, event.region.entry
    held = _built_on_cpu(trace, optimizer) if isinstance(optimizer, Instance) else set()
    moves = [each for each in trace.find(*MODULE_MOVES) if held & _identities(each)]
    if not moves or moves[0].index < event.index or is_mentioned(trace, entry, "state"):
        return
    own = [each for each in trace.find(*_MAKE_STATE) if each.receiver is optimizer]
    made = [each for each in own if each.index < moves[0].index and _makes_state(trace, each)]
    if event not in ([each for each in made if each.op == _LOAD] or made[:1]):
        return
    move = first_after(moves, event, entry)
    step = first_after([each for each in own if each.op == STEP], move, entry) if move else None
    if move is None or step is None or may_be_touched(trace, event.stop, step.index, optimizer):
        return
    is_reloaded = any(each.op == _LOAD and move.index < each.index < step.index for each in own)
    if not is_reloaded and _trains_on_gpu(trace, move, step, held):
        yield Finding(
            event.node,
            f"the state stays on the CPU, as the model moves later, at {where(move.node)}",
            event,
            (Step(move.node, "only the parameters move"), Step(step.node, "this step mixes them")),
            remedy=None if event.op == _LOAD else "move the model before the optimizer is made",
            symptom=None if event.op == _LOAD else LATER_DEVICE_ERROR,
        )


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


def _identities(move: Event) -> set[Cell]:
    module = move.receiver
    return {each.identity for each in parameters(module)} if isinstance(module, Instance) else set()


def _trains_on_gpu(trace: Trace, move: Event, step: Event, held: set[Cell]) -> bool:
    used = filter(None, (presumed(v) for each in trace.between(move, step) for v in each.inputs))
    return any(each.identity in held and each.device is Place.GPU for each in used)
