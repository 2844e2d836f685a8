from collections.abc import Iterator

from torchlint.domain.events import Event, Loop
from torchlint.domain.values import Container, Instance, Value, content, items_of
from torchlint.facts.control import calls_around
from torchlint.facts.order import repeats
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.containers import MODULE_LIST, SEQUENTIAL
from torchlint.rules.finding import Finding
from torchlint.rules.modules.instances import as_module, has_weights
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_SHARING = ("shar", "tie", "tying", "deepcopy", "clones")
_APPENDS = (f"{MODULE_LIST}.append", f"{SEQUENTIAL}.append")


@file_rule(
    "TL432",
    "repeated-layer",
    Severity.WARNING,
    remedy="build a layer for each place, in a comprehension or with `copy.deepcopy`",
    symptom=shows("shared_layers"),
)
def repeated_layer(trace: Trace) -> Iterator[Finding]:
    """A stack of layers holds one layer many times.

    `[layer] * n` repeats the reference, so all the places share one set of weights. Code that
    speaks of sharing or tying, or that copies other layers, is taken to mean it.

    ## Bad
    ```python
    from torch import nn

    blocks = nn.ModuleList([nn.Linear(4, 4)] * 3)
    ```

    ## Good
    ```python
    from torch import nn

    blocks = nn.ModuleList([nn.Linear(4, 4) for _ in range(3)])
    ```
    """
    stacks = trace.find(MODULE_LIST, SEQUENTIAL)
    stacked = {
        value
        for each in stacks
        if (held := as_module(each.receiver))
        for value in content(held).values
    }
    for event in trace.find("operator.mul"):
        left, right = event["left"], event["right"]
        items, times = (items_of(left), right) if items_of(left) else (items_of(right), left)
        layers = [each for each in map(as_module, items.values if items else ()) if each in stacked]
        layer = next((each for each in layers if each and has_weights(each)), None)
        if layer and getattr(times, "value", None) not in (0, 1) and not _is_meant(event):
            yield _finding(event.node, event, layer, _comprehend(trace, event.node))
    yield from _appended_in_loops(trace, stacked)
    for event in stacks:
        given = event["modules"]
        written = given.node if isinstance(given, Container) else _spread(event)
        items = items_of(given)
        if items and _repeats_a_variable(written) and items.count != 1 and not _is_meant(event):
            layer = as_module(items.values[0]) if len(set(items.values)) == 1 else None
            if written and layer and has_weights(layer):
                yield _finding(written, event, layer, None)


def _appended_in_loops(trace: Trace, stacked: set[Value]) -> Iterator[Finding]:
    for event in trace.find("list.append", *_APPENDS):
        loop, given = event.region.loop, event.passed.positional[1:] if event.passed else []
        if not (loop and given):
            continue
        layer, node = as_module(given[0].value), given[0].node
        if not (layer and layer in stacked and isinstance(node, ir.Name)):
            continue
        if _binds(loop.node, node.name) or _is_meant(event):
            continue
        if has_weights(layer) and _is_repeated(trace, event, loop):
            yield _finding(event.node, event, layer, None)


def _is_repeated(trace: Trace, event: Event, loop: Loop) -> bool:
    """Whether another pass adds to the same list."""
    return any(e is not event and e.receiver is event.receiver for e in repeats(trace, event, loop))


def _binds(loop: ir.Node, name: str) -> bool:
    """Whether a loop gives the name a new value."""
    targets = [each.target for each in ir.walk(loop) if isinstance(each, (ir.For, ir.Clause))]
    targets += (t for each in ir.walk(loop) if isinstance(each, ir.Assign) for t in each.targets)
    return any(isinstance(each, ir.Name) and each.name == name for each in ir.walk(*targets))


def _spread(event: Event) -> ir.Node | None:
    call = event.node
    is_spread = isinstance(call, ir.Call) and [each.star for each in call.arguments] == ["*"]
    return call.arguments[0].value if isinstance(call, ir.Call) and is_spread else None


def _repeats_a_variable(node: ir.Node | None) -> bool:
    """`[layer for _ in range(n)]`. An attribute there has a name of its own, and is meant."""
    match node:
        case ir.Comprehension(element=ir.Name(name=name), clauses=[clause]):
            return all(getattr(each, "name", "") != name for each in ir.walk(clause.target))
    return False


def _is_meant(event: Event) -> bool:
    calls = calls_around(event)
    names = calls[0].function.node.mentions if calls and calls[0].function else ()
    words = (word for name in names for word in name.lower().split("_"))
    return event.speculative or any(word.startswith(_SHARING) for word in words)


def _finding(node: ir.Node, event: Event, layer: Instance, fix: Fix | None) -> Finding:
    message = f"this repeats one `{layer.class_name}`, so all its places share their weights"
    return Finding(node, message, event, fix=fix)


def _comprehend(trace: Trace, node: ir.Node) -> Fix | None:
    match node:
        case ir.Binary(left=ir.Display(kind="list", items=[ir.Call() as layer]), right=times):
            if all(getattr(each, "name", "") != "_" for each in ir.walk(layer)):
                edits = build.replace(node, f"[{layer.text} for _ in range({times.text})]")
                return build.make_fix("build one for each place", edits, safe=False)
    return None
