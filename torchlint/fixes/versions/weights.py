"""Name the weights that torchvision's `pretrained=True` loads."""

from torchlint.fixes import build
from torchlint.fixes.versions.rewrite import Declined, Rewrite, choice, flag
from torchlint.syntax import ir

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


def name_weights(argument: ir.Argument, keyword: str, code: Rewrite) -> None:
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
