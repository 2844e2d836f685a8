from collections.abc import Iterator
from functools import partial

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.fixes.versions.rewrite import fix_by
from torchlint.fixes.versions.weights import name_weights
from torchlint.libraries.pytorch.versions.keywords import HAS_WEIGHTS
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.rules.versions.wording import shown

_MODELS = "torchvision.models."


@file_rule(
    "TL143",
    "pretrained-flag",
    Severity.ADVICE,
    remedy="name the weights with `weights=`",
    symptom=warns("pretrained"),
)
def pretrained_flag(trace: Trace) -> Iterator[Finding]:
    """torchvision's `pretrained=` is deprecated in favour of `weights=`.

    The fix names the very weights that the flag loads. `"DEFAULT"` would pick newer ones for many
    models, with other accuracy and preprocessing.

    ## Bad
    ```python
    def backbone():
        from torchvision import models

        return models.resnet50(pretrained=True)
    ```

    ## Good
    ```python
    def backbone():
        from torchvision import models

        return models.resnet50(weights="IMAGENET1K_V1")
    ```
    """
    found = survey(trace)
    if found.version < HAS_WEIGHTS:
        return
    for use in found.calls_of(*(name for name in found.calls if name.startswith(_MODELS))):
        if not use.call or not use.name.rpartition(".")[2].islower():
            continue
        for argument in use.call.arguments:
            is_first = argument is use.call.arguments[0] and argument.text in ("True", "False")
            old = "pretrained" if is_first else argument.keyword or ""
            if old in ("pretrained", "pretrained_backbone") and not use.is_guarded("weights"):
                new = old.replace("pretrained", "weights")
                message = f"`{old}` of {shown(use)} is deprecated; use `{new}`"
                fix = fix_by(partial(name_weights, argument, new), use, f"use `{new}`")
                yield Finding(argument, message, fix=fix)
