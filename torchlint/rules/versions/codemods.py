"""Rewrite a use of an old name into its successor."""

import math
from functools import partial

from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import remove_unused_import
from torchlint.libraries.pytorch.versions.status import Standing, Status
from torchlint.rules.versions.arguments import has_no_effect
from torchlint.rules.versions.codemods_linalg import OPERATIONS
from torchlint.rules.versions.rewrite import Codemod, Declined, Rewrite, fix_by
from torchlint.rules.versions.uses import Use
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

# Names whose successor takes the same arguments and gives the same result.
_RENAMED = (
    "functorch.", "torch._six.", "torch._utils.", "torch.has_", "torch.nn.init.", "torch.utils._",
    "torch.utils.data._utils.", "torch.Tensor.masked_copy_", "torch.Tensor.resize",
    "torch.cuda.max_memory_cached", "torch.cuda.memory_cached", "torch.distributed.reduce_op",
    "torch.cuda.reset_max_memory_allocated", "torch.is_deterministic", "torch.set_deterministic",
    "torch.nn.NLLLoss2d", "torch.nn.functional.sigmoid", "torch.nn.functional.tanh",
    "torch.nn.functional.upsample", "torch.nn.utils.clip_grad_norm",
    "torchvision.transforms.RandomSizedCrop", "torchvision.transforms.Scale",
    "torchvision.models.utils.load_state_dict_from_url", "torch.btriunpack",
    "torch.cuda.reset_max_memory_cached",
)  # fmt: skip


def migration(use: Use, status: Status) -> Fix | None:
    if use.imported:
        is_broken = status.standing is Standing.REMOVED
        return remove_unused_import(use.module, use.imported, is_broken=is_broken)
    if not status.successor:
        return None
    operation = status.name.removeprefix("torch.").removeprefix("Tensor.")
    codemod = _CODEMODS.get(status.name) or OPERATIONS.get(operation)
    if not codemod and status.name.startswith(_RENAMED):
        codemod = partial(_rename, status.name, status.successor)
    return fix_by(codemod, use, f"use `{status.successor}`") if codemod else None


def named_part(use: Use, name: str) -> ir.Node:
    """The start of the chain that spells `name`: `dist.reduce_op` in `dist.reduce_op.SUM`."""
    node = use.node
    for _ in range(use.name.count(".") - name.count(".")):
        node = node.value if isinstance(node, ir.Attribute) else node
    return node


def _rename(old: str, successor: str, code: Rewrite) -> None:
    dotted = successor.removesuffix("()")
    if old == code.use.name and dotted == successor and "." in dotted:
        code.rename(dotted)
    else:
        text = code.spell(dotted) + successor.removeprefix(dotted) if "." in dotted else successor
        code.replace(named_part(code.use, old), text)


def _with_keywords(successor: str, keywords: str, code: Rewrite) -> None:
    code.rename(successor)
    code.edits.append(build.add_argument(code.call, keywords))


def _amp(device: str, parameters: str, code: Rewrite) -> None:
    """`autocast` and `GradScaler`, which now take the device first."""
    successor = "torch.amp." + code.use.name.rpartition(".")[2]
    if code.use.call is None:
        code.rename_type(successor)  # the old class derives from the new one
        return
    code.rename(successor)
    arguments, names = code.call.arguments, parameters.split()
    if any(each.star == "*" for each in arguments) or (names and len(arguments) > len(names)):
        raise Declined
    if not arguments:
        code.edits.append(build.add_argument(code.call, f'"{device}"'))
    for index, argument in enumerate(arguments):
        is_named = argument.keyword or argument.star or not names
        prefix = f'"{device}", ' * (index == 0) + ("" if is_named else f"{names[index]}=")
        code.edits.append(build.insert(argument, argument.start, prefix) if prefix else ())


def _amp_decorator(code: Rewrite) -> None:
    successor = "torch.amp." + code.use.name.rpartition(".")[2]
    if code.use.call:
        _with_keywords(successor, 'device_type="cuda"', code)
    elif isinstance(ancestors(code.module, code.use.node)[0], ir.Function):
        code.replace(code.use.node, code.calling(successor, device_type='"cuda"'))
    else:
        raise Declined


def _container(code: Rewrite) -> None:
    """As a base class it did nothing more than `Module`, unless it was given children."""
    if code.use.call:
        raise Declined
    code.safe = False
    code.rename("torch.nn.Module")


def _default_type(code: Rewrite) -> None:
    """One type, given as a class or by its name, set both the dtype and the device."""
    given = code.bind("t")["t"]
    name = given.value if isinstance(given, ir.Literal) else names_in(code.module).dotted(given)
    owner, _, word = str(name).rpartition(".")
    if word not in _DEFAULT_DTYPES or owner not in ("torch", "torch.cuda"):
        raise Declined
    dtype = code.spell(_DEFAULT_DTYPES[word])
    code.replace(code.call, code.calling("torch.set_default_dtype", dtype))
    code.safe = owner == "torch" and "cuda" not in code.module.source.text
    if not code.safe:
        device = '"cuda"' if owner == "torch.cuda" else '"cpu"'
        setting = code.calling("torch.set_default_device", device)
        code.edits.append(build.insert_after(code.module, code.call, setting))


def _range(code: Rewrite) -> None:
    """`range` includes its end, and gives floats even for whole arguments."""
    given = code.bind("start end step? * dtype? layout? device? requires_grad?")
    start, end, step = given.pop("start"), given.pop("end"), given.pop("step", None)
    first, last, stride = _number(start), _number(end), _number(step) if step else 1
    steps = [step] if step else []
    if first is not None and last is not None and stride:
        count = math.floor((last - first) / stride) + 1
        is_whole = isinstance(first, int) and isinstance(stride, int)
        # Half a step beyond the last value leaves no doubt to rounding.
        stop = f"{first + (count if is_whole else count - 0.5) * stride:.15g}"
    elif isinstance(first, int) and first >= 0 and isinstance(stride, int) and stride > 0:
        stop = _after(end)
    elif "dtype" in given or not all(map(has_no_effect, (start, *steps))):
        raise Declined
    else:
        span = f"{build.operand(end, '-')} - {build.operand(start, '-')}"
        by = step and build.operand(step, "*")
        reach = f"(int(({span}) / {by}) + 0.5) * {by}" if by else f"int({span}) + 0.5"
        stop = f"{build.operand(start, '+')} + {reach}"
    lower = start.text if "dtype" in given or first is None else repr(float(first))
    code.replace(code.call, code.calling("torch.arange", lower, stop, *steps, **given))


def _number(node: ir.Node) -> float | None:
    if isinstance(node, ir.Unary) and node.operator == "-":
        size = _number(node.operand)
        return size and -size
    value = node.value if isinstance(node, ir.Literal) else None
    return value if isinstance(value, (int, float)) and math.isfinite(value) else None


def _after(end: ir.Node) -> str:
    """The first whole number beyond an `end` that is not negative."""
    match end:
        case ir.Binary(operator="-", left=length, right=ir.Literal(value=1)):
            return length.text if _is_length(length) else f"int({length.text})"
    return f"{end.text} + 1" if _is_length(end) else f"int({end.text}) + 1"


def _is_length(node: ir.Node) -> bool:
    match node:
        case ir.Call(callee=ir.Name(name="len" | "int") | ir.Attribute(name="size" | "numel")):
            return True
        case ir.Subscript(value=ir.Attribute(name="shape")):
            return True
    return False


_DEFAULT_DTYPES = {"FloatTensor": "torch.float32", "DoubleTensor": "torch.float64"}
_AUTOCAST = "enabled dtype cache_enabled"
_INTERPOLATE = "torch.nn.functional.interpolate"
_NEAREST = 'mode="nearest"'
_BILINEAR = 'mode="bilinear", align_corners=True'
_CODEMODS: dict[str, Codemod] = {
    "torch.cpu.amp.autocast": partial(_amp, "cpu", _AUTOCAST),
    "torch.cpu.amp.GradScaler": partial(_amp, "cpu", ""),
    "torch.cuda.amp.autocast_mode.autocast": partial(_amp, "cuda", _AUTOCAST),
    "torch.cuda.amp.grad_scaler.GradScaler": partial(_amp, "cuda", ""),
    "torch.cuda.amp.GradScaler": partial(_amp, "cuda", ""),
    "torch.cuda.amp.autocast": partial(_amp, "cuda", _AUTOCAST),
    "torch.cuda.amp.custom_bwd": _amp_decorator,
    "torch.cuda.amp.custom_fwd": _amp_decorator,
    "torch.nn.Container": _container,
    "torch.nn.UpsamplingBilinear2d": partial(_with_keywords, "torch.nn.Upsample", _BILINEAR),
    "torch.nn.UpsamplingNearest2d": partial(_with_keywords, "torch.nn.Upsample", _NEAREST),
    "torch.nn.functional.upsample_bilinear": partial(_with_keywords, _INTERPOLATE, _BILINEAR),
    "torch.nn.functional.upsample_nearest": partial(_with_keywords, _INTERPOLATE, _NEAREST),
    "torch.range": _range,
    "torch.set_default_tensor_type": _default_type,
}
