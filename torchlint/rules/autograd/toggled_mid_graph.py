from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.values import Cell
from torchlint.facts.control import always_with, written_in
from torchlint.facts.graph import carries_graph, graph_behind
from torchlint.facts.trace import Trace
from torchlint.fixes.build import delete_statement, insert_after, insert_before, make_fix
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import may_move
from torchlint.libraries.pytorch.autograd import BACKWARD, READ_GRAD
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.libraries.pytorch.optim import STEP
from torchlint.rules.autograd.statements import dedented, siblings
from torchlint.rules.autograd.toggles import Toggle, read_by, toggles_around, uses_of
from torchlint.rules.autograd.updates import (
    backward_passes,
    cells_held,
    cells_of,
    in_same_run,
    passes_feeding,
    region_around,
    steps_using,
)
from torchlint.rules.autograd.wording import owner_of
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import LATER_GRAPH_ERROR, shows
from torchlint.syntax import ir


@file_rule(
    "TL201",
    "requires-grad-toggled-mid-graph",
    Severity.WARNING,
    remedy="freeze it only after `backward`",
    symptom=shows("toggled_mid_graph") | LATER_GRAPH_ERROR,
)
def toggled_mid_graph(trace: Trace) -> Iterator[Finding]:
    """`requires_grad` changes between a forward pass and its `backward`.

    A parameter gets a gradient only if it requires one both when it is used and when `backward`
    runs. Frozen in between, or thawed too late, it silently gets none, and its optimizer skips it.
    Freezing a discriminator for the whole of the generator's step is correct and is not reported.

    ## Bad
    ```python
    import torch

    model = torch.nn.Linear(4, 1).requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loss = model(torch.randn(8, 4, requires_grad=True)).mean()
    model.requires_grad_(True)
    loss.backward()
    optimizer.step()
    ```

    ## Good
    ```python
    import torch

    model = torch.nn.Linear(4, 1).requires_grad_(False)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model.requires_grad_(True)
    loss = model(torch.randn(8, 4, requires_grad=True)).mean()
    loss.backward()
    optimizer.step()
    ```
    """
    for backward in backward_passes(trace):
        for toggle, lost, use in late_toggles(trace, backward):
            if not toggle.event.speculative and _is_missed(trace, backward, lost):
                yield _finding(trace, backward, toggle, use)


def late_toggles(trace: Trace, backward: Event) -> Iterator[tuple[Toggle, set[Cell], Event]]:
    """Each toggle that comes too late or too soon, the parameters it costs, and their first use."""
    toggles = [
        each for each in toggles_around(trace, backward) if each.event.index < backward.index
    ]
    uses = uses_of(backward, {cell for each in toggles for cell in each.cells}) if toggles else []
    settled: set[Cell] = set()
    for toggle in reversed(toggles):
        lost, graph = toggle.cells - settled, graph_behind(backward)
        settled |= toggle.cells
        earlier = [e for e in uses if e.index < toggle.event.index and read_by(e) & lost]
        if toggle.flag is True:
            frozen = (v for e in earlier for v in e.inputs if carries_graph(v) is False)
            lost = (lost & cells_of(frozen)) - graph.leaves.keys()
        else:
            lost &= graph.leaves.keys() | graph.hidden
        first = next((each for each in earlier if read_by(each) & lost), None)
        if first and toggle.flag is not None and always_with(backward, toggle.event):
            yield toggle, lost, first


def _is_missed(trace: Trace, backward: Event, lost: set[Cell]) -> bool:
    """Whether this pass was meant to train them. Else the toggle only saves work."""
    steps = steps_using(trace, backward)
    for step in steps:
        others = (graph_behind(e) for e in passes_feeding(trace, step) if e is not backward)
        later = any(e.index > backward.index for e in passes_feeding(trace, step))
        if cells_held(step) & lost and not (later and any(g.leaves.keys() & lost for g in others)):
            return True
    graph, reads = graph_behind(backward), in_same_run(trace, backward, READ_GRAD)
    if not steps and cells_of(e.receiver for e in reads if e.index > backward.index) & lost:
        return True
    if not in_same_run(trace, backward, STEP) and backward.region.entry.node is trace.module:
        return True
    trained = {cell for cell, leaf in graph.leaves.items() if leaf.is_parameter} | graph.hidden
    return (
        trained <= lost
        and (bool(trained) or not graph.leaves.keys() - lost)
        and not any(cells_held(each) for each in steps)
    )


def _finding(trace: Trace, backward: Event, toggle: Toggle, use: Event) -> Finding:
    region = region_around(use, backward)
    owner = owner_of(trace, use, toggle.cells)
    if toggle.flag:
        message = (
            f"{owner} is thawed only after its forward pass, so `backward` gives it no gradient"
        )
    else:
        message = (
            f"{owner} is frozen between its forward pass and `backward`, so it gets no gradient"
        )
    steps = (
        Step(
            written_in(use, region),
            f"the forward pass {'runs frozen' if toggle.flag else 'is'} here",
        ),
        Step(backward.node, "this leaves its gradient unset"),
    )
    node = written_in(toggle.event, region)
    fix = _move(trace, toggle, use, backward)
    remedy = "thaw it before the forward pass" if toggle.flag else None
    return Finding(node, message, toggle.event, steps, fix, remedy)


def _move(trace: Trace, toggle: Toggle, use: Event, backward: Event) -> Fix | None:
    """Thaw before the forward pass, or freeze after `backward`."""
    anchor = use if toggle.flag else backward
    first, last = sorted((toggle.event, anchor), key=lambda each: each.index)
    region, module = region_around(first, last), trace.module
    pair = siblings(module, written_in(toggle.event, region), written_in(anchor, region))
    if not pair or not (text := dedented(pair[0])):
        return None
    for event in trace.inside(region):
        does_more = event.op in (BACKWARD, STEP, MODULE_CALL, UNKNOWN_CALL)
        if does_more and pair[0].contains(written_in(event, region)):
            return None
    if isinstance(pair[0], ir.With) or isinstance(pair[1], ir.Return):
        return None
    if not may_move(module, *pair, after=not toggle.flag):
        return None
    insert, title = (
        (insert_before, "thaw before the forward pass")
        if toggle.flag
        else (insert_after, "freeze after `backward`")
    )
    edits = delete_statement(module, pair[0]), insert(module, pair[1], text)
    return make_fix(title, *edits, safe=False)
