from collections.abc import Iterator

from torchlint.domain.join import members
from torchlint.domain.objects import Class, Instance
from torchlint.facts.caller_inputs import is_handed_in, is_known_tensor
from torchlint.facts.trace import Trace
from torchlint.facts.versions.guards import is_guarded
from torchlint.facts.versions.uses import survey
from torchlint.fixes.build import make_fix, rename_keyword
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_REMOVED = (0, 4)


@file_rule(
    "TL130",
    "retain-variables",
    Severity.ERROR,
    remedy="pass `retain_graph` instead",
    symptom=raises("keyword argument .retain_variables"),
)
def retain_variables(trace: Trace) -> Iterator[Finding]:
    """`backward` no longer takes `retain_variables`.

    The keyword became `retain_graph` in torch 0.2, and the old spelling raises a `TypeError`
    since 0.4.

    ## Bad
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    (weight * weight).sum().backward(retain_variables=True)
    ```

    ## Good
    ```python
    import torch

    weight = torch.ones(3, requires_grad=True)
    (weight * weight).sum().backward(retain_graph=True)
    ```
    """
    if survey(trace).version < _REMOVED:
        return
    names = names_in(trace.module)
    for callee, call in names.calls.items():
        if not (argument := call.keyword("retain_variables")):
            continue
        seen = [each for value in trace.receivers.get(call, ()) for each in members(value)]
        if names.called(call) == "torch.autograd.backward":
            is_certain = True
        elif isinstance(callee, ir.Attribute) and callee.name == "backward":
            wrappers = [each for each in ir.walk(trace.module) if _is_wrapper(each)]
            may_call_wrapper = wrappers and not any(each.contains(call) for each in wrappers)
            if may_call_wrapper or any(isinstance(each, (Instance, Class)) for each in seen):
                continue
            is_computed = bool(seen) and not is_handed_in(trace, callee.value)
            is_certain = is_computed and all(map(is_known_tensor, seen))
        else:
            continue
        if is_guarded(trace.module, call, "retain_variables"):
            continue
        is_doubled = call.keyword("retain_graph")
        edits = None if is_doubled else rename_keyword(argument, "retain_graph")
        yield Finding(
            argument,
            "`backward` no longer takes `retain_variables`, which is now `retain_graph`",
            fix=make_fix("rename to `retain_graph`", edits, safe=is_certain),
            remedy="remove it" if is_doubled else None,
        )


def _is_wrapper(node: ir.Node) -> bool:
    """Whether this is a `backward` of the user's own that does take the keyword."""
    return (
        isinstance(node, ir.Function)
        and node.name == "backward"
        and any(each.name == "retain_variables" for each in node.parameters)
    )
