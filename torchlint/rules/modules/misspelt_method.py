from collections.abc import Iterator

from torchlint.facts.bindings import is_looked_up
from torchlint.facts.modules.definitions import (
    forward_after,
    inherits_no_forward,
    misspelt_forward,
    misspelt_init,
)
from torchlint.facts.modules.instances import header
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir
from torchlint.syntax.names import names_in


@file_rule(
    "TL424",
    "misspelt-method",
    Severity.ERROR,
    remedy="correct the name, or the indentation",
    symptom=raises_later("NotImplementedError|has no len|empty parameter list|__init__"),
)
def misspelt_method(trace: Trace) -> Iterator[Finding]:
    """A module's `forward` or `__init__` is misspelt, or `forward` is wrongly indented.

    Python sees no mistake in either. The module then has no `forward`, or has no layers.

    ## Bad
    ```python
    from torch import nn

    class Doubler(nn.Module):
        def foward(self, x):
            return x * 2
    ```

    ## Good
    ```python
    from torch import nn

    class Doubler(nn.Module):
        def forward(self, x):
            return x * 2
    ```
    """
    names = names_in(trace.module)
    for cls in names.classes:
        is_direct = [names.dotted(each.value) for each in cls.bases] == [MODULE]
        if not is_direct and not (misspelt_forward(cls) and inherits_no_forward(trace, cls)):
            continue
        forward = misspelt_forward(cls)
        if outside := forward_after(trace.module, cls):
            message = f"`forward` is not indented into `{cls.name}`, which so has none"
            yield Finding(header(outside), message)
        elif forward and forward.name == "forward":
            message = f"`forward` is indented into another method, so `{cls.name}` has none"
            yield Finding(header(forward), message)
        elif forward and not _is_called(trace, forward):
            yield _finding(trace, cls, forward, "forward")
        if is_direct and (constructor := misspelt_init(cls)):
            yield _finding(trace, cls, constructor, "__init__")


def _finding(trace: Trace, cls: ir.Class, found: ir.Function, meant: str) -> Finding:
    span = header(found)
    edits = build.splice(span, span.end - len(found.name), span.end, meant)
    fix = build.make_fix(f"rename to `{meant}`", edits, safe=False)
    message = f"`{cls.name}` has `{found.name}` but no `{meant}`"
    symptom = (
        raises_later("has no attribute|empty parameter list|__init__")
        if meant == "__init__"
        else None
    )
    return Finding(span, message, fix=None if _is_called(trace, found) else fix, symptom=symptom)


def _is_called(trace: Trace, method: ir.Function) -> bool:
    return is_looked_up(trace.module, method.name)
