from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.variables import stays_in_sight
from torchlint.facts.versions.guards import is_guarded
from torchlint.facts.versions.uses import is_instance_called, survey
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_FUNCTION = ("torch.autograd.Function", "torch.autograd.function.Function")
_REFUSED_SINCE = (1, 5)
_PASSES = frozenset({"forward", "backward", "setup_context", "symbolic", "jvp", "vmap"})


@file_rule(
    "TL146",
    "legacy-function",
    Severity.ERROR,
    remedy="make `forward` and `backward` static, pass the settings to `forward`, and call `apply`",
    symptom=raises_later("Legacy autograd function"),
)
def legacy_function(trace: Trace) -> Iterator[Finding]:
    """An instance of an autograd `Function` raises when it is called, since torch 1.5.

    A `Function` is used through its class, as `Name.apply(x)`. The fix is offered when the class
    has nothing but its two passes, and so no settings that would have to become arguments.

    ## Bad
    ```python
    import torch

    class Reverse(torch.autograd.Function):
        def forward(self, x):
            return x.clone()

        def backward(self, grad):
            return -grad

    y = Reverse()(torch.ones(3, requires_grad=True))
    ```

    ## Good
    ```python
    import torch

    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return -grad

    y = Reverse.apply(torch.ones(3, requires_grad=True))
    ```
    """
    found = survey(trace)
    if found.version < _REFUSED_SINCE:
        return
    for owner, base in found.subclasses:
        methods = {each.name for each in owner.body if isinstance(each, ir.Function)}
        if base not in _FUNCTION or "__call__" in methods:
            continue
        for callee, call in found.names.calls.items():
            if callee.text == owner.name and is_instance_called(trace, call):
                if is_guarded(trace.module, call):
                    continue
                # `apply` passes a context for `self`, which has no other member of the class.
                is_plain = not call.arguments and _members(owner) <= _PASSES
                is_plain &= _names_only(trace.module, callee, owner)
                edits = build.replace(call, f"{owner.name}.apply") if is_plain else None
                is_safe = stays_in_sight(trace.module, call)
                yield Finding(
                    call,
                    f"an instance of `{owner.name}` cannot be called since torch 1.5; use `apply`",
                    steps=(Step(owner.bases[0], "it is an autograd `Function`"),),
                    fix=build.make_fix(f"use `{owner.name}.apply`", edits, safe=is_safe),
                    remedy=f"call `{owner.name}.apply` in place of an instance"
                    if is_plain
                    else None,
                )


def _names_only(module: ir.Module, name: ir.Node, owner: ir.Class) -> bool:
    """A parameter or another class may have the same name."""
    names = names_in(module)
    home = names.scope_at(name).owner(owner.name)
    return home is names.scope_at(owner) and len(home.bindings[owner.name]) == 1


def _members(owner: ir.Class) -> set[str]:
    kept = (each for each in owner.body if isinstance(each, (ir.Function, ir.Assign)))
    return {getattr(each, "name", each.text) for each in kept}
