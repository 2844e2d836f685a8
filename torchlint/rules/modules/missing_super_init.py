from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.library import LIBRARY
from torchlint.facts.modules.constructors import (
    assigned_too_early,
    innermost_constructor,
    is_part,
    may_be_mixin,
    skips_module,
    surely_raises,
)
from torchlint.facts.modules.instances import Method, constructions, header
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.methods import add_super_init
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later


@file_rule(
    "TL421",
    "missing-super-init",
    Severity.ERROR,
    remedy="start the constructor with `super().__init__()`",
    symptom=raises_later(r"before Module\.__init__|has no attribute '_"),
)
def missing_super_init(trace: Trace) -> Iterator[Finding]:
    """A module's constructor does not call `super().__init__()`, or calls it too late.

    Until that has run, assigning a layer or a parameter raises, and so does calling the module.
    A class with no `forward` that its file never builds may be a mixin, and is not reported.

    ## Bad
    ```python
    from torch import nn

    class Head(nn.Module):
        def __init__(self):
            self.out = nn.Linear(4, 2)

    head = Head()
    ```

    ## Good
    ```python
    from torch import nn

    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.out = nn.Linear(4, 2)

    head = Head()
    ```
    """
    for built in constructions(trace):
        if not LIBRARY.knows_all(built.module.lineage) or may_be_mixin(built):
            continue
        if skipping := skips_module(trace, built.definition):
            message = f"`{skipping.text}` does not run the constructor of `nn.Module`"
            edits = build.replace(skipping, "super()")
            fix = build.make_fix("use `super()`", edits, safe=surely_raises(trace, built))
            yield Finding(skipping, message, fix=fix, remedy="write `super()`, with no arguments")
        if found := assigned_too_early(trace, built):
            yield _finding(trace, innermost_constructor(trace, built), *found)


def _finding(trace: Trace, culprit: Method, first: Event, start: Event | None) -> Finding:
    function = culprit.region.function
    name = function.owner.node.name if function and function.owner else culprit.module.class_name
    if start:
        message = f"`{first.node.text}` is assigned before `super().__init__()` has run"
        remedy = "move `super().__init__()` to the start of the constructor"
        return Finding(
            first.node, message, first, (Step(start.node, "it runs only here"),), remedy=remedy
        )
    steps = (Step(first.node, "this raises without it"),) if is_part(first["value"]) else ()
    message = f"`{name}` never calls `super().__init__()`"
    return Finding(
        header(culprit.definition), message, first, steps, add_super_init(trace, culprit)
    )
