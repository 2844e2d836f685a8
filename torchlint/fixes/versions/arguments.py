"""Rewrite the arguments of a call whose signature has changed."""

from functools import partial

from torchlint.facts.versions.arguments import argument_for, is_absent
from torchlint.facts.versions.uses import Use
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.effects import has_no_effect
from torchlint.fixes.versions.rewrite import Codemod, Declined, Rewrite, choice, fix_by
from torchlint.syntax import ir

SCHEDULERS = "torch.optim.lr_scheduler."
_RENAMED_KEYWORDS = {
    ("torch.Tensor.cuda", "device_id"): "device",
    ("torch.autograd.backward", "variables"): "tensors",
    ("torch.cat", "seq"): "tensors",
    ("torch.nn.Module.cuda", "device_id"): "device",
    ("torch.normal", "means"): "mean",
    ("torch.split", "split_size"): "split_size_or_sections",
    ("torch.stack", "sequence"): "tensors",
}
_LOST_DEFAULTS = {
    "torch.Tensor.multinomial": ("num_samples", "1"),
    "torch.linspace": ("steps", "100"),
    "torch.logspace": ("steps", "100"),
    "torch.multinomial": ("num_samples", "1"),
}


def fill_lost_default(use: Use) -> Fix | None:
    """Pass what an old release assumed, for a parameter that is now required."""
    parameter, value = _LOST_DEFAULTS.get(use.name, ("", ""))
    if not (use.call and parameter and is_absent(use, parameter)):
        return None
    if len(use.call.arguments) + bool(use.receiver) < (2 if parameter == "steps" else 1):
        return None  # more than that is missing
    text = f"{parameter}={value}"
    return build.make_fix(
        f"pass `{text}`", build.add_argument(use.call, text), safe=use.is_certain()
    )


def drop_lost_argument(use: Use, call: ir.Call, most: int) -> Fix | None:
    """The last positional argument of a scheduler was `verbose`; of a sampler, its data."""
    positional = [each for each in call.arguments if not each.keyword]
    if len(positional) != most + 1 or positional[-1].star or not has_no_effect(positional[-1]):
        return None
    last = positional[-1]
    is_verbose = use.name.startswith(SCHEDULERS) and (
        "verbose" in last.text or last.text in ("True", "False")
    )
    if not is_verbose and not use.name.endswith(".Sampler"):
        return None
    return build.make_fix(f"remove `{last.text}`", build.remove_argument(call, last), safe=True)


def _tensors_in_order(code: Rewrite) -> None:
    given = code.bind("data_tensor target_tensor")
    tensors = ", ".join(given[name].text for name in ("data_tensor", "target_tensor"))
    first, last = code.call.arguments
    code.edits.append(build.splice(first, first.start, last.end, tensors))


def _renamed(old: str, new: str, code: Rewrite) -> None:
    argument = code.call.keyword(old)
    if not argument or argument_for(code.use, new):
        raise Declined
    code.edits.append(build.rename_keyword(argument, new))


def former_keyword(use: Use, keyword: str) -> tuple[str, Fix | None] | None:
    """For a keyword from before torch 1.0: what to do in its place, and the fix that does it."""
    codemod: Codemod
    if new := _RENAMED_KEYWORDS.get((use.name, keyword)):
        advice, codemod = f"use `{new}`", partial(_renamed, keyword, new)
    elif use.name.endswith(".TensorDataset") and keyword in ("data_tensor", "target_tensor"):
        advice, codemod = "pass the tensors by position", _tensors_in_order
    else:
        return None
    return advice, fix_by(codemod, use, advice)


def to_reduction(code: Rewrite) -> None:
    average, reduce = (argument_for(code.use, name) for name in ("size_average", "reduce"))
    old = [each for each in code.call.arguments if each in (average, reduce)]
    later = code.call.arguments[code.call.arguments.index(old[0]) :]
    if not is_absent(code.use, "reduction") or any(
        not each.keyword for each in later if each not in old
    ):
        raise Declined
    values = [
        each.value if each and each.value.text != "None" else None for each in (average, reduce)
    ]
    # A variable may hold None, which meant True; or `reduction` may come from a subclass.
    code.safe &= all(each is None or isinstance(each, ir.Literal) for each in values)
    kept = choice(values[0], True, '"mean"', '"sum"')
    is_nested = " if " in kept and values[1] and not isinstance(values[1], ir.Literal)
    reduction = choice(values[1], True, f"({kept})" if is_nested else kept, '"none"')
    code.edits.append(build.replace(old[0], f"reduction={reduction}"))
    code.edits.append(build.remove_argument(code.call, *old[1:]))
