from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Container
from torchlint.facts.control import always_with
from torchlint.facts.order import during
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, wrap
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch import optim
from torchlint.libraries.pytorch.gradients import CLIPS
from torchlint.libraries.stdlib.iteration import ITERATE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import may_raise, raises, shows
from torchlint.syntax import ir

_TAKES_PARAMETERS = (*CLIPS, *optim.CONSTRUCTORS)
_DRAINS = (*_TAKES_PARAMETERS, "list", "tuple", "sorted", "set")


@rule(
    "TL314",
    "exhausted-parameters",
    Severity.WARNING,
    on=_TAKES_PARAMETERS,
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
    for reading in during(trace.find(ITERATE), event.index, event.stop):
        iterator = reading.receiver
        if not isinstance(iterator, Container) or not (named := trace.assignments(iterator)):
            continue
        if drain := _drained_by(trace, iterator, event):
            name = named[0].node.text
            message = f"`{name}` is an iterator that has been used up, so it gives no parameters"
            story = Step(named[0].node, "it is made here"), Step(drain, "and used up here")
            node = event.given.get("parameters") or event.given.get("params") or event.node
            # In one group of several, it is neither the argument itself nor an error.
            is_whole = event.passed is not None and iterator in event.passed.values()
            symptom = None if is_whole else may_raise("empty parameter list")
            yield Finding(node, message, event, story, _fix(trace, iterator), symptom=symptom)
            return


def _drained_by(trace: Trace, iterator: Container, user: Event) -> ir.Node | None:
    for reading in during(trace.find(ITERATE), 0, user.index):
        if reading.receiver is not iterator or not always_with(user, reading):
            continue
        if reading.region.entry is not user.region.entry and not _is_set_up(reading):
            continue
        earlier = during(trace.find(*_DRAINS), 0, reading.index)
        if earlier and reading.index < earlier[-1].stop:
            return reading.node
        loops = (each for each in trace.regions if each.loop and each.loop.iterable is iterator)
        if any(each.stop <= user.index and not _may_leave(each.node) for each in loops):
            return reading.node
    return None


def _may_leave(loop: ir.Node) -> bool:
    return any(isinstance(each, (ir.Jump, ir.Return)) for each in ir.walk(loop))


def _is_set_up(reading: Event) -> bool:
    """Whether it happens before any function is entered: in the script, or in a constructor."""
    return isinstance(reading.region.entry.node, (ir.Module, ir.Class))


def _fix(trace: Trace, iterator: Container) -> Fix | None:
    node = iterator.node
    if not isinstance(node, (ir.Call, ir.Comprehension)) or node.source is not trace.module.source:
        return None
    if any(each.receiver is iterator for each in trace.find("next")):
        return None
    is_enclosed = isinstance(node, ir.Comprehension) and node.text.startswith("(")
    edits = wrap(node, "list", "") if is_enclosed else wrap(node, "list(", ")")
    return make_fix("make it a list", edits, safe=False)
