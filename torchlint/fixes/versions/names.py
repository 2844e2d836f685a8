"""Rewrite a use of an old name into its successor."""

import math
import re
from dataclasses import replace
from functools import partial

from torchlint.facts.variables import stays_in_sight
from torchlint.facts.versions.uses import Use
from torchlint.fixes import build
from torchlint.fixes.edit import Edit, Fix
from torchlint.fixes.effects import has_no_effect
from torchlint.fixes.imports import remove_unused_import
from torchlint.fixes.versions.linalg import OPERATIONS
from torchlint.fixes.versions.rewrite import Codemod, Declined, Rewrite, fix_by, is_annotation
from torchlint.libraries.pytorch.versions.curated import RAISING_STUBS
from torchlint.libraries.pytorch.versions.status import Standing, Status
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

# Names whose successor takes the same arguments and gives the same result.
_RENAMED = (
    "functorch.", "torch._six.", "torch._utils.", "torch.has_", "torch.nn.init.",
    "torch.utils.data._utils.", "torch.Tensor.masked_copy_", "torch.Tensor.resize",
    "torch.cuda.max_memory_cached", "torch.cuda.memory_cached", "torch.distributed.reduce_op",
    "torch.cuda.reset_max_memory_allocated", "torch.is_deterministic", "torch.set_deterministic",
    "torch.nn.NLLLoss2d", "torch.nn.functional.sigmoid", "torch.nn.functional.tanh",
    "torch.nn.functional.upsample", "torch.nn.utils.clip_grad_norm",
    "torchvision.transforms.RandomSizedCrop", "torchvision.transforms.Scale",
    "torchvision.models.utils.load_state_dict_from_url", "torch.btriunpack",
    "torch.cuda.reset_max_memory_cached",
)  # fmt: skip
_DEFAULT_DTYPES = {"FloatTensor": "torch.float32", "DoubleTensor": "torch.float64"}
_AUTOCAST = "enabled dtype cache_enabled"
_INTERPOLATE = "torch.nn.functional.interpolate"
_NEAREST = 'mode="nearest"'
_BILINEAR = 'mode="bilinear", align_corners=True'


def migration(use: Use, status: Status) -> Fix | None:
    if use.imported:
        is_broken = status.standing is Standing.REMOVED and status.name not in RAISING_STUBS
        return remove_unused_import(use.module, use.imported, is_broken=is_broken)
    if not status.successor:
        return None
    if isinstance(use.node, ir.Attribute) and use.node.name == "__init__":
        return None  # the instance still derives from the old class
    operation = status.name.removeprefix("torch.").removeprefix("Tensor.")
    codemod = _CODEMODS.get(status.name) or OPERATIONS.get(operation)
    if not codemod and status.name.startswith(_RENAMED):
        codemod = partial(_rename, status.name, status.successor)
    fix = fix_by(codemod, use, f"use `{status.successor}`") if codemod else None
    if fix and status.standing is not Standing.REMOVED and _may_be_told_apart(use, status):
        return replace(fix, safe=False)
    return fix


def joint_migration(uses: list[tuple[Use, Status]]) -> Fix | None:
    """One fix for the uses of an import. What is left, the import too, waits for the next pass."""
    fixes = [fix for use, status in uses if (fix := migration(use, status))]
    fixes = [each for each in fixes if each.safe] or fixes
    kept: dict[Edit, None] = {}
    for fix in fixes:
        new = [each for each in fix.edits if each not in kept]
        if not any(one.start < old.end and old.start < one.end for one in new for old in kept):
            kept.update(dict.fromkeys(new))
    return replace(fixes[0], edits=tuple(kept)) if fixes else None


def _may_be_told_apart(use: Use, status: Status) -> bool:
    """Code that gets hold of the successor, or of an instance of it, may ask for the old one."""
    word = status.name.rpartition(".")[2]
    if use.name != status.name or word.startswith(("has_", "custom_")):
        return False  # a constant, or a decorator
    if use.call is None:
        return not is_annotation(use.module, use.node)
    is_class = word[0].isupper() or word == "autocast"
    return is_class and not stays_in_sight(use.module, use.call)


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
        for word in re.findall(r"\b(?:int|str|bytes)\b", successor):
            code.builtin(word)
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
    if names and any(isinstance(each.value, ir.Walrus) for each in arguments if not each.keyword):
        raise Declined  # after a keyword it needs parentheses
    if not arguments:
        code.edits.append(build.add_argument(code.call, f'"{device}"'))
    for index, argument in enumerate(arguments):
        is_named = argument.keyword or argument.star or not names
        prefix = f'"{device}", ' * (index == 0) + ("" if is_named else f"{names[index]}=")
        code.edits.append(build.insert(argument, argument.start, prefix) if prefix else ())
    if names:
        _keep_precision(device, code)


def _keep_precision(device: str, code: Rewrite) -> None:
    """The old `autocast` has fixed defaults. The new one inherits them from one around it."""
    arguments = code.call.arguments
    given = dict(
        zip(_AUTOCAST.split(), (each for each in arguments if not each.keyword), strict=False)
    )
    given |= {each.keyword: each for each in arguments if each.keyword}
    calls = names_in(code.module).calls.values()
    if "cache_enabled" not in given and any(each.keyword("cache_enabled") for each in calls):
        code.safe = False
    if any(each.star for each in arguments):
        code.safe = False
    elif "dtype" not in given and (
        "enabled" not in given or given["enabled"].value.text != "False"
    ):
        dtype = code.spell("torch.float16" if device == "cuda" else "torch.bfloat16")
        end = arguments[-1].end if arguments else code.call.end - 1
        code.edits.append(build.insert(code.call, end, f", dtype={dtype}"))


def _pytree_node(code: Rewrite) -> None:
    code.safe = False  # the successor has other keywords, and refuses a class for the second time
    code.rename("torch.utils._pytree.register_pytree_node")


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
    # It also moved the default device, which a caller may have set.
    code.safe = owner == "torch" and ancestors(code.module, code.call)[1] is code.module
    if owner == "torch.cuda" or "cuda" in code.module.source.text:
        code.safe = False
        device = '"cuda"' if owner == "torch.cuda" else '"cpu"'
        setting = code.calling("torch.set_default_device", device)
        code.edits.append(build.insert_after(code.module, code.call, setting))


def _range(code: Rewrite) -> None:
    """`range` includes its end, and gives floats even for whole arguments."""
    given = code.bind("start end step? * dtype? layout? device? requires_grad?")
    start, end, step = given.pop("start"), given.pop("end"), given.pop("step", None)
    first, last, stride = _number(start), _number(end), _number(step) if step else 1
    steps = [step] if step else []
    is_exact = all(each is not None and (each * 1024) % 1 == 0 for each in (first, stride))
    code.safe &= is_exact  # otherwise the two round their last digit differently
    if first is not None and last is not None and stride:
        count = math.floor((last - first) / stride) + 1
        is_whole = first % 1 == stride % 1 == 0
        if "dtype" in given and not is_whole and not _is_float_type(code, given["dtype"]):
            raise Declined
        # Half a step beyond the last value leaves no doubt to rounding.
        beyond = first + (count if is_whole else count - 0.5) * stride
        stop = str(int(beyond)) if is_whole else f"{beyond:.15g}"
    elif isinstance(first, int) and first >= 0 and isinstance(stride, int) and stride > 0:
        code.builtin("int")
        stop = _after(end)
    elif "dtype" in given or not all(map(has_no_effect, (start, *steps))):
        raise Declined
    else:
        span = f"{build.operand(end, '-')} - {build.operand(start, '-')}"
        code.builtin("int")
        by = step and build.operand(step, "*")
        reach = f"(int(({span}) / {by}) + 0.5) * {by}" if by else f"int({span}) + 0.5"
        stop = f"{build.operand(start, '+')} + {reach}"
    # A variable may hold None, and whole arguments would then give integers.
    is_typed = "dtype" in given and names_in(code.module).dotted(given["dtype"])
    lower = start.text if is_typed or first is None else repr(float(first))
    code.replace(code.call, code.calling("torch.arange", lower, stop, *steps, **given))


def _is_float_type(code: Rewrite, dtype: ir.Node) -> bool:
    return bool(re.match(r"torch\.(float|double)", names_in(code.module).dotted(dtype) or ""))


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
    "torch.utils._pytree._register_pytree_node": _pytree_node,
    "torch.set_default_tensor_type": _default_type,
}
