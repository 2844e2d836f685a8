from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.syntax.names import names_in


@file_rule(
    "TL952",
    "redundant-import-alias",
    Severity.ADVICE,
    remedy="use `from torchvision import ...`",
    opt_in=True,
)
def redundant_import_alias(trace: Trace) -> Iterator[Finding]:
    """`import torchvision.models as models` says `models` twice.

    torchvision's own documentation writes `from torchvision import models`.

    ## Bad
    ```python
    def backbone():
        import torchvision.models as models

        return models.resnet18()
    ```

    ## Good
    ```python
    def backbone():
        from torchvision import models

        return models.resnet18()
    ```
    """
    for each in names_in(trace.module).imports:
        if each.alias.name == f"torchvision.{each.alias.rename}":
            plain = f"from torchvision import {each.alias.rename}"
            is_alone = len(each.statement.aliases) == 1
            edits = build.replace(each.statement, plain) if is_alone else None
            fix = build.make_fix(f"write `{plain}`", edits, safe=True)
            node = each.statement if is_alone else each.alias
            yield Finding(node, f"`import {each.alias.text}` is `{plain}`", fix=fix)
