"""The old overloads that take their scaling numbers by position, as in `x.add_(2, y)`."""

from torchlint.facts.versions.uses import Use
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.effects import can_swap
from torchlint.syntax import ir

_PRODUCT_SUMS = ("addmm", "addmv", "addr", "addbmm", "baddbmm")
# By operation and count of positional arguments: the keyword that each number among them has
# become, and "-" for each tensor. A method has the same, less its receiver.
_OLD_OVERLOADS = {
    **{(name, 3): "- alpha -" for name in ("add", "sub")},
    **{(name, 4): "- value - -" for name in ("addcmul", "addcdiv")},
    **{(name, 4): "beta - - -" for name in _PRODUCT_SUMS},
    **{(name, 5): "beta - alpha - -" for name in _PRODUCT_SUMS},
}


def scalar_first(use: Use, call: ir.Call) -> tuple[dict[str, ir.Argument], Fix | None] | None:
    """The numbers of such a call by the keywords that they have become, and the fix."""
    owner, _, word = use.name.rpartition(".")
    positional = [each for each in call.arguments if not each.keyword]
    overload = _OLD_OVERLOADS.get((word.removesuffix("_"), len(positional) + bool(use.receiver)))
    if not overload or owner not in ("torch", "torch.Tensor"):
        return None
    if any(each.star for each in positional):
        return None
    roles = (overload.replace("- ", "", 1) if use.receiver else overload).split()
    moved = {role: each for role, each in zip(roles, positional, strict=True) if role != "-"}
    keywords = "".join(f", {role}={each.text}" for role, each in moved.items())
    cuts = (
        build.splice(call, each.start, positional[positional.index(each) + 1].start, "")
        for each in moved.values()
    )
    names = " and ".join(f"`{role}`" for role in moved)
    pasted = (
        None if any(map(call.keyword, moved)) else build.insert(call, positional[-1].end, keywords)
    )
    overtaken = (
        (number.value, each.value)
        for number in moved.values()
        for each in positional[positional.index(number) + 1 :]
        if each not in moved.values()
    )
    is_safe = use.is_certain() and all(can_swap(use.module, *pair) for pair in overtaken)
    fix = build.make_fix(f"pass {names} by keyword", *cuts, pasted, safe=is_safe)
    return moved, fix
