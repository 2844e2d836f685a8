from collections.abc import Iterator
from functools import partial

from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.libraries.pytorch.versions.keywords import HAS_WEIGHTS
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import warns
from torchlint.rules.versions.rewrite import Declined, Rewrite, choice, fix_by, flag
from torchlint.rules.versions.uses import survey
from torchlint.rules.versions.wording import shown
from torchlint.syntax import ir

_MODELS = "torchvision.models."
# What `pretrained=True` loads, which is often older than "DEFAULT". Quantized models vary.
_LEGACY_WEIGHTS = {
    "detection": "COCO_V1",
    "segmentation": "COCO_WITH_VOC_LABELS_V1",
    "video": "KINETICS400_V1",
    "raft_large": "C_T_SKHT_V2",
    "raft_small": "C_T_V2",
    "quantization": None,
    "vit_h_14": None,
    "regnet_y_128gf": None,
}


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
                fix = fix_by(partial(_name_weights, argument, new), use, f"use `{new}`")
                yield Finding(argument, message, fix=fix)


def _name_weights(argument: ir.Argument, keyword: str, code: Rewrite) -> None:
    if code.call.keyword(keyword) or sum(not each.keyword for each in code.call.arguments) > 1:
        raise Declined
    parts = code.use.name.split(".")
    is_any_model = parts[-1] == "get_model" or parts[-1].startswith("_")
    if is_any_model or any(each.star == "*" for each in code.call.arguments):
        raise Declined
    code.safe = not any(each.star for each in code.call.arguments)  # it may hold `weights`
    weights: str | None = "IMAGENET1K_V1"
    if keyword == "weights_backbone":
        weights = "IMAGENET1K_FEATURES" if parts[-1] == "ssd300_vgg16" else weights
    elif not parts[-1].endswith("_backbone"):
        weights = next(
            (_LEGACY_WEIGHTS[part] for part in parts if part in _LEGACY_WEIGHTS), weights
        )
    if weights is None and flag(argument.value, True):
        raise Declined
    if isinstance(argument.value, ir.Literal) and isinstance(argument.value.value, str):
        raise Declined  # such as "legacy"
    value = choice(argument.value, False, f'"{weights}"', "None")
    code.edits.append(build.replace(argument, f"{keyword}={value}"))
