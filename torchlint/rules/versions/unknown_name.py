from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import Use, survey
from torchlint.fixes.build import make_fix, rename_attribute
from torchlint.fixes.versions.names import named_part
from torchlint.fixes.versions.rewrite import is_annotation
from torchlint.libraries.pytorch.versions.curated import NUMPY_METHODS
from torchlint.libraries.pytorch.versions.status import Standing, Status
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.names import names_in, root_name


@file_rule(
    "TL135",
    "unknown-name",
    Severity.ERROR,
    remedy="correct the name",
    symptom=raises("no attribute|ImportError|No module named"),
)
def unknown_name(trace: Trace) -> Iterator[Finding]:
    """A name that no version of torch has.

    It is usually misspelt, or NumPy's word for the same thing. On a branch that runs late, such as
    the one that saves the model, the `AttributeError` costs the whole run.

    ## Bad
    ```python
    from torch import nn

    norm = nn.BatchNorm2D(16)
    ```

    ## Good
    ```python
    from torch import nn

    norm = nn.BatchNorm2d(16)
    ```
    """
    for use, status in survey(trace).with_standing(Standing.UNKNOWN):
        if _may_be_foreign(use, status) or _is_never_evaluated(use):
            continue
        owner, _, word = status.name.rpartition(".")
        node, message, fix = named_part(use, status.name), f"`{owner}` has no `{word}`", None
        if status.successor:
            meant = status.successor.removeprefix(f"{owner}.")
            is_numpy = word in NUMPY_METHODS  # whose arguments differ too
            message += f"; use `{meant}`" if is_numpy else f"; did you mean `{meant}`?"
            if isinstance(node, ir.Attribute) and not is_numpy:
                fix = make_fix(f"rename to `{meant}`", rename_attribute(node, meant), safe=False)
        remedy = "use torch's method, with torch's arguments" if word in NUMPY_METHODS else None
        yield Finding(node, message, fix=fix, remedy=remedy)


def _may_be_foreign(use: Use, status: Status) -> bool:
    """Without a near name, it may be a plug-in's namespace, or a fragment's `F` may be another."""
    if status.successor or use.imported:
        return False
    is_namespace = status.name.count(".") == 1 and status.name != use.name
    return is_namespace or (getattr(root_name(use.node), "name", "") == "F" and not use.imports())


def _is_never_evaluated(use: Use) -> bool:
    is_deferred = any(
        each.dotted == "__future__.annotations" for each in names_in(use.module).imports
    )
    return is_deferred and is_annotation(use.module, use.node)
