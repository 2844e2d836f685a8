from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.facts.devices.optimizer_state import LOAD_STATE, MAKE_STATE, move_after_state
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import where
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import LATER_DEVICE_ERROR, shows


@rule(
    "TL507",
    "optimizer-state-on-cpu",
    Severity.ERROR,
    on=MAKE_STATE,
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
    if found := move_after_state(trace, event):
        move, step = found
        yield Finding(
            event.node,
            f"the state stays on the CPU, as the model moves later, at {where(move.node)}",
            event,
            (Step(move.node, "only the parameters move"), Step(step.node, "this step mixes them")),
            remedy=None
            if event.op == LOAD_STATE
            else "move the model before the optimizer is made",
            symptom=None if event.op == LOAD_STATE else LATER_DEVICE_ERROR,
        )
