from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from torchlint.domain.events import Event
from torchlint.domain.values import Cell, Symbol
from torchlint.facts.control import passes_around, written_in
from torchlint.facts.graph import arguments_of, carries_graph, graph_behind, is_opaque
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_before
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.autograd.toggles import Toggle, toggles_around, uses_of
from torchlint.rules.autograd.updates import (
    cells_held,
    cells_of,
    listed_parameters,
    passes_feeding,
    region_around,
)
from torchlint.rules.autograd.wording import call_using, named, owner_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import LATER_GRAPH_ERROR, shows
from torchlint.syntax import ir


@rule(
    "TL202",
    "frozen-while-stepped",
    Severity.WARNING,
    on=STEP,
    remedy="set `requires_grad` back to `True` before the forward pass that trains them",
    symptom=shows("idle_step") | LATER_GRAPH_ERROR,
)
def frozen_while_stepped(step: Event, trace: Trace) -> Iterator[Finding]:
    """An optimizer steps while all of its parameters are frozen.

    They have no gradients, so the step does nothing. This is the usual GAN loop with one half of
    the idiom missing: the discriminator is frozen for the generator's step and never thawed.

    ## Bad
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
    for noise in torch.randn(100, 8, 4):
        critic.requires_grad_(False)
        optimizer.zero_grad()
        critic(maker(noise)).mean().backward()
        optimizer.step()
    ```

    ## Good
    ```python
    import torch

    maker, critic = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
    for noise in torch.randn(100, 8, 4):
        critic.requires_grad_(True)
        optimizer.zero_grad()
        critic(maker(noise)).mean().backward()
        optimizer.step()
    ```
    """
    found = starved(trace, step)
    if found is None:
        return
    freeze, backward, use, cells = found
    region = region_around(freeze.event, step)
    owner, optimizer = owner_of(trace, use, cells), named(trace, step.receiver, "its optimizer")
    steps = (
        Step(written_in(backward, region), "this gives it no gradient"),
        Step(step.node, "so this step changes nothing"),
    )
    message = (
        f"{owner} is frozen here and is still frozen when {optimizer} steps, so it never learns"
    )
    fix = _thaw(trace, use, backward, cells)
    yield Finding(written_in(freeze.event, region), message, freeze.event, steps, fix)


class Starved(NamedTuple):
    """A freeze that leaves a step with nothing to do, and a `use` of the frozen `cells`."""

    freeze: Toggle
    backward: Event
    use: Event
    cells: set[Cell]


def starved(trace: Trace, step: Event) -> Starved | None:
    passes = passes_feeding(trace, step)
    cells = _frozen_parameters(step, passes[-1]) if passes else set()
    toggles = toggles_around(trace, step) if cells else []
    freezes = [t for t in toggles if t.event.index < step.index and t.cells & cells]
    if not freezes or freezes[-1].flag is not False:
        return None
    freeze, uses = freezes[-1], uses_of(passes[-1], cells)
    if cells_held(step) and any(graph_behind(each).leaves.keys() & cells for each in passes):
        return None
    loops = {each.loop for each in passes_around(step)}
    is_in_loop = any(each.loop in loops for each in passes_around(freeze.event))
    if not uses or not (is_in_loop or cells_held(step)):
        return None
    if not is_in_loop or not cells_held(step):
        # A stage of fine-tuning ends with a thaw, and a part of an unknown model may be thawed.
        call = call_using(trace, uses[0], cells)
        is_unknown = call is None or isinstance(call.receiver, Symbol)
        thaws = (t for t in toggles if t.flag is not False and t.event.index > freeze.event.index)
        if any((is_unknown and not is_in_loop) or each.cells & cells for each in thaws):
            return None
    return Starved(freeze, passes[-1], uses[0], cells)


def _frozen_parameters(step: Event, backward: Event) -> set[Cell]:
    """Those of the optimizer, if all are frozen. For an unknown one, all that the loss uses."""
    if cells := cells_held(step):
        is_frozen = (carries_graph(each) is False for each in listed_parameters(step))
        return cells if all(is_frozen) else set()
    graph = graph_behind(backward)
    calls = sorted(filter(is_opaque, graph.events), key=lambda each: each.index)
    models = list(takewhile(lambda each: each.op == MODULE_CALL, calls))
    if graph.leaves or any(each.op == MODULE_CALL for each in calls[len(models) :]):
        return set()  # what is called after the models is the criterion
    has_head = any(len(arguments_of(each)) < 2 for each in calls[len(models) :])
    frozen = {cell for each in models for cell in cells_of(each.inputs[-1:])}
    return frozen if not has_head and graph.hidden <= frozen else set()


def _thaw(trace: Trace, use: Event, backward: Event, cells: set[Cell]) -> Fix | None:
    call = call_using(trace, use, cells)
    if not call or not isinstance(call.node, ir.Call) or not call.region.holds(backward):
        return None
    callee = call.node.callee
    if not isinstance(callee, (ir.Name, ir.Attribute)):
        return None
    edits = add_before(trace.module, call.node, f"{callee.text}.requires_grad_(True)")
    return make_fix(f"thaw `{callee.text}` before this forward pass", edits, safe=False)
