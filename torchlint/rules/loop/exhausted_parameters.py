from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Container
from torchlint.facts.order import held_within
from torchlint.facts.trace import Trace
from torchlint.facts.training.optimizers import TAKES_PARAMETERS, drained_by
from torchlint.fixes.training import make_list
from torchlint.libraries.stdlib.iteration import ITERATE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise, raises, shows


@rule(
    "TL314",
    "exhausted-parameters",
    Severity.WARNING,
    on=TAKES_PARAMETERS,
    remedy="wrap the iterator in `list(...)` where it is made",
    symptom=shows("used_up") | raises("empty parameter list"),
)
def exhausted_parameters(event: Event, trace: Trace) -> Iterator[Finding]:
    """An iterator of parameters is used a second time, when it is empty.

    `parameters()`, `filter`, `chain` and generator expressions can be read once. After that,
    clipping clips nothing, a parameter group trains nothing, and a whole optimizer raises.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    parameters = model.parameters()
    optimizer = torch.optim.SGD(parameters, lr=0.1)
    model(torch.randn(8, 4)).sum().backward()
    torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1)
    parameters = list(model.parameters())
    optimizer = torch.optim.SGD(parameters, lr=0.1)
    model(torch.randn(8, 4)).sum().backward()
    torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    optimizer.step()
    ```
    """
    for reading in held_within(trace.find(ITERATE), event):
        iterator = reading.receiver
        if not isinstance(iterator, Container) or not (named := trace.assignments(iterator)):
            continue
        if drain := drained_by(trace, iterator, event):
            name = named[0].node.text
            message = f"`{name}` is an iterator that has been used up, so it gives no parameters"
            story = Step(named[0].node, "it is made here"), Step(drain, "and used up here")
            node = event.given.get("parameters") or event.given.get("params") or event.node
            # In one group of several, it is neither the argument itself nor an error.
            is_whole = event.passed is not None and iterator in event.passed.values()
            symptom = None if is_whole else may_raise("empty parameter list")
            yield Finding(node, message, event, story, make_list(trace, iterator), symptom=symptom)
            return
