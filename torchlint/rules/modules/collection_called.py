from collections.abc import Iterator

from torchlint.domain.events import NOT_CALLABLE, Event
from torchlint.domain.values import Items, items_of
from torchlint.facts.bindings import reads_of, target_of
from torchlint.facts.callers import is_in_script
from torchlint.facts.modules.instances import as_module
from torchlint.facts.objects import is_attribute_of
from torchlint.facts.trace import Trace
from torchlint.facts.uses import is_tested
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.tuples import drop_comma
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.rules.finding import Finding, Step
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


@file_rule(
    "TL425",
    "collection-called",
    Severity.ERROR,
    remedy="put the layers in `nn.Sequential(*layers)`, or call each in turn",
    symptom=raises("object is not callable", "type"),
)
def collection_called(trace: Trace) -> Iterator[Finding]:
    """A tuple or a list of layers is called.

    A comma at the end of `self.conv = nn.Conv2d(...),` makes a tuple of one. It is often left over
    from moving the line out of a `Sequential`.

    ## Bad
    ```python
    import torch
    from torch import nn

    head = nn.Linear(4, 2),
    print(head(torch.randn(3, 4)))
    ```

    ## Good
    ```python
    import torch
    from torch import nn

    head = nn.Linear(4, 2)
    print(head(torch.randn(3, 4)))
    ```
    """
    for event in trace.find(NOT_CALLABLE):
        # A module's own stray comma is wrong however its `forward` was reached.
        owner = as_module(event.region.receiver)
        if not event.speculative or (owner and is_attribute_of(owner, event["callee"])):
            yield from _check(event, trace)


def _check(event: Event, trace: Trace) -> Iterator[Finding]:
    callee, call = event["callee"], event.node
    items = items_of(callee)
    if not (items and any(map(is_module, items.values))) or is_tested(event, callee):
        return
    name = quoted(call.callee if isinstance(call, ir.Call) else None, "this")
    if isinstance(callee, Items) and callee.count == 1 and callee.node:
        yield Finding(
            call,
            f"{name} is a tuple, because of a trailing comma, and cannot be called",
            event,
            (Step(callee.node, "the comma makes a tuple"),),
            _remove_comma(trace, event, callee, callee.node),
            "remove the comma",
        )
    else:
        kind = "tuple" if isinstance(callee, Items) else "list"
        yield Finding(call, f"{name} is a {kind} of layers, and cannot be called", event)


def _remove_comma(trace: Trace, event: Event, items: Items, written: ir.Node) -> Fix | None:
    """Only if the file does nothing with the tuple but call it."""
    target, calls = target_of(trace.module, written), names_in(trace.module).calls
    if target is None or not all(each in calls for each in reads_of(trace.module, target)):
        return None
    is_proven = is_in_script(trace, event)
    return build.make_fix("remove the comma", drop_comma(trace, items), safe=is_proven)
