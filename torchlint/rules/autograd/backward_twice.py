from collections.abc import Iterator

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import ALWAYS, NONE, Guard, Value, as_text
from torchlint.facts.control import always_with, calls_around, written_in
from torchlint.facts.graph import graph_behind
from torchlint.facts.passes import surely_run
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_after
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD
from torchlint.rules.autograd.reuse import keeps_tensors
from torchlint.rules.autograd.updates import in_same_run, region_around
from torchlint.rules.autograd.wording import named
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir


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
    reused = _reused(trace, event, shared)
    made = origin(reused) or shared[-1]
    name, region = _name_at(trace, event, reused), region_around(made, event)
    is_repeat = written_in(earlier, region) is written_in(event, region)
    by = "the last iteration" if is_repeat else "an earlier backward pass"
    steps = (
        Step(written_in(made, region), f"{name} is computed here"),
        Step(earlier.node, "this frees its graph"),
    )
    message = f"this goes through the graph of {name}, which {by} freed"
    fix = _detach_state(trace, earlier, reused) if is_repeat and region.holds(earlier) else None
    yield Finding(event.node, message, event, steps, fix)


def _name_at(trace: Trace, backward: Event, value: Value) -> str:
    """What the code around `backward` calls it, rather than the model that returned it."""
    scopes = set(calls_around(backward))
    own = [e for e in trace.assignments(value) if scopes.issuperset(calls_around(e))]
    return f"`{as_text(own[0]['name'])}`" if own else named(trace, value, "a value")


def _detach_state(trace: Trace, backward: Event, state: Value) -> Fix | None:
    """Cut what each iteration hands to the next, once its own backward pass is done."""
    for each in trace.assignments(state):
        is_beside = each.region is backward.region and each.index < backward.index
        if is_beside and isinstance(each.node, ir.Name) and isinstance(state, Tensor):
            name = each.node.name
            edits = add_after(trace.module, backward.node, f"{name} = {name}.detach()")
            return make_fix(f"detach `{name}` after each backward pass", edits, safe=False)
    return None


def freed_before(trace: Trace, backward: Event) -> tuple[Event, list[Event]] | None:
    """An earlier pass that freed part of this one's graph, and the operations that they share."""
    events = graph_behind(backward).events
    start = min((each.index for each in events), default=backward.index)
    for earlier in reversed(in_same_run(trace, backward, BACKWARD, GRAD)):
        if not start < earlier.index < backward.index or not _frees(earlier):
            continue
        is_linked = always_with(backward, earlier) or always_with(earlier, backward)
        if is_linked and not events.isdisjoint(graph_behind(earlier).events):
            shared = _shared(trace, earlier, backward, ALWAYS)
            if shared := shared or _shared_by_each_model(trace, earlier, backward):
                return earlier, shared
    return None


def _shared(trace: Trace, earlier: Event, later: Event, assuming: Guard) -> list[Event]:
    """What both passes surely go through, if any of it keeps tensors."""
    freed = set(surely_run(trace, earlier, assuming))
    shared = [each for each in surely_run(trace, later, assuming) if each in freed]
    return shared if any(keeps_tensors(trace, each) for each in shared) else []


def _shared_by_each_model(trace: Trace, earlier: Event, later: Event) -> list[Event]:
    """Where a setting picks the model, each choice has a graph of its own."""
    freed = graph_behind(earlier).events
    joined = (getattr(each, "merged", ()) for each in graph_behind(later).values)
    carried = (each for each in joined if each and all(origin(v) in freed for _, v in each))
    settings = [guard for guard, _ in next(carried, ())]
    found = [_shared(trace, earlier, later, each) for each in settings]
    return found[0] if found and all(found) else []


def _frees(backward: Event) -> bool:
    retained = backward["retain_graph"]
    if retained == NONE:
        retained = backward.args.get("retain_variables", backward["create_graph"])
    is_retained = guards.decide(guards.condition(retained), backward.guard)
    return is_retained is False and not backward.speculative and not backward.fault


def _reused(trace: Trace, backward: Event, shared: list[Event]) -> Value:
    """The latest value that both passes go through, preferring one that has a name."""
    old = set(shared)
    values = [each for each in graph_behind(backward).values if origin(each) in old]
    values.sort(key=lambda each: -made.index if (made := origin(each)) else 0)
    return next((each for each in values if trace.name_of(each)), values[0])
