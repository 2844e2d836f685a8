from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import Value, as_text
from torchlint.facts.autograd.reuse import freed_before, reused_value
from torchlint.facts.control import calls_around, written_in
from torchlint.facts.order import region_around
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.graphs import detach_state
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.rules.autograd.wording import named
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later


@rule(
    "TL230",
    "backward-twice",
    Severity.ERROR,
    on=(BACKWARD, GRAD),
    remedy="`detach()` what is reused, compute it anew, or add the losses and call `backward` once",
    symptom=raises_later("backward through the graph a second time", "graph"),
)
def backward_twice(event: Event, trace: Trace) -> Iterator[Finding]:
    """A backward pass goes through a part of a graph that an earlier pass has freed.

    The usual causes are a hidden state carried into the next step, a generated batch shared by
    two losses, and a target computed once before the loop. `retain_graph=True` is rarely the
    repair: the reused value nearly always should have been detached.

    ## Bad
    ```python
    import torch

    cell, state = torch.nn.Linear(4, 4), torch.zeros(1, 4)
    for x in torch.randn(100, 1, 4):
        state = cell(x + state).tanh()
        state.sum().backward()
    ```

    ## Good
    ```python
    import torch

    cell, state = torch.nn.Linear(4, 4), torch.zeros(1, 4)
    for x in torch.randn(100, 1, 4):
        state = cell(x + state.detach()).tanh()
        state.sum().backward()
    ```
    """
    found = freed_before(trace, event)
    if found is None:
        return
    earlier, shared = found
    reused = reused_value(trace, event, shared)
    made = origin(reused) or shared[-1]
    name, region = _name_at(trace, event, reused), region_around(made, event)
    is_repeat = written_in(earlier, region) is written_in(event, region)
    by = "the last iteration" if is_repeat else "an earlier backward pass"
    steps = (
        Step(written_in(made, region), f"{name} is computed here"),
        Step(earlier.node, "this frees its graph"),
    )
    message = f"this goes through the graph of {name}, which {by} freed"
    fix = detach_state(trace, earlier, reused) if is_repeat and region.holds(earlier) else None
    yield Finding(event.node, message, event, steps, fix)


def _name_at(trace: Trace, backward: Event, value: Value) -> str:
    """What the code around `backward` calls it, rather than the model that returned it."""
    scopes = set(calls_around(backward))
    own = [e for e in trace.assignments(value) if scopes.issuperset(calls_around(e))]
    return f"`{as_text(own[0]['name'])}`" if own else named(trace, value, "a value")
