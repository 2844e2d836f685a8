import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.join import members
from torchlint.domain.tensors import Tensor, is_integral, presumed
from torchlint.domain.values import Const
from torchlint.facts.autograd.toggles import is_also_set_properly, sets_unread_flag
from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, rename_attribute
from torchlint.fixes.freezing import FLAG, call_requires_grad, freezing_too_much
from torchlint.libraries.pytorch.nn.module import is_module
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir

_SPELLINGS = re.compile(r"_?re[qg]\w{1,6}?_?g[ra]{1,2}d(s|ient|ients)?_?", re.IGNORECASE)


@file_rule(
    "TL204",
    "requires-grad-ignored",
    Severity.WARNING,
    remedy="call the module's `requires_grad_(...)`, or set `requires_grad` on each parameter",
    symptom=shows("still_trainable"),
)
def requires_grad_ignored(trace: Trace) -> Iterator[Finding]:
    """An assignment that looks as if it sets `requires_grad` only adds an attribute.

    A module has no such flag, and neither modules nor tensors object to a misspelt name. The
    parameters that were meant to be frozen go on training.

    ## Bad
    ```python
    import torch

    backbone = torch.nn.Linear(4, 4)
    backbone.requires_grad = False
    ```

    ## Good
    ```python
    import torch

    backbone = torch.nn.Linear(4, 4)
    backbone.requires_grad_(False)
    ```
    """
    places: dict[ir.Attribute, list[Event]] = defaultdict(list)
    for event in trace.find(ASSIGN):
        if isinstance(event.node, ir.Attribute) and _SPELLINGS.fullmatch(event.node.name):
            places[event.node].append(event)
    settings = [each for events in places.values() for each in events]
    fatal = freezing_too_much(trace, settings) if settings else set()
    for node, events in places.items():
        are_modules = all(is_module(each["owner"]) for each in events)  # as a model's children are
        for event in events:
            if are_modules or not event.speculative:
                for finding in _check(trace, event, node):
                    yield replace(finding, fix=None) if node in fatal else finding


def _check(trace: Trace, event: Event, node: ir.Attribute) -> Iterator[Finding]:
    owner, written = event["owner"], quoted(node.value, "this")
    if any(each.receiver is owner for each in event.region.outward()):
        return  # a module's own setting, which its code may read
    if isinstance(owner, Tensor) and event["value"] == Const(owner.requires_grad):
        return  # the right spelling would change nothing either
    if all(map(is_module, members(owner))):
        if is_also_set_properly(trace, event):
            return
        message = (
            f"{written} is a module, so setting `{node.name}` leaves its parameters as they are"
        )
        yield Finding(node, message, event, fix=call_requires_grad(trace, node))
    elif node.name != FLAG and (isinstance(owner, Tensor) or sets_unread_flag(event, trace)):
        message = f"`{node.name}` is not `{FLAG}`, so {written} stays as it is"
        like = presumed(owner)
        is_refused = like is not None and (like.is_leaf is False or is_integral(like.dtype))
        edits = None if is_refused else rename_attribute(node, FLAG)
        fix = make_fix(f"rename to `{FLAG}`", edits, safe=False)
        remedy = f"spell it `{FLAG}`, and set it on a floating-point leaf"
        yield Finding(node, message, event, fix=fix, remedy=remedy)
