from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.fixes.build import make_fix, rename_keyword
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.rules.versions.uses import survey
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
    if "retain_variables" not in trace.module.source.text or survey(trace).version < _REMOVED:
        return
    names = names_in(trace.module)
    wrappers = [each for each in ir.walk(trace.module) if _is_wrapper(each)]
    for callee, call in names.calls.items():
        if not (argument := call.keyword("retain_variables")):
            continue
        is_method = isinstance(callee, ir.Attribute) and callee.name == "backward"
        may_call_wrapper = wrappers and not any(each.contains(call) for each in wrappers)
        if (is_method and not may_call_wrapper) or names.called(call) == "torch.autograd.backward":
            edits = (
                None if call.keyword("retain_graph") else rename_keyword(argument, "retain_graph")
            )
            yield Finding(
                argument,
                "`backward` no longer takes `retain_variables`, which is now `retain_graph`",
                fix=make_fix("rename to `retain_graph`", edits, safe=True),
            )


def _is_wrapper(node: ir.Node) -> bool:
    """Whether this is a `backward` of the user's own that does take the keyword."""
    return (
        isinstance(node, ir.Function)
        and node.name == "backward"
        and any(each.name == "retain_variables" for each in node.parameters)
    )
