from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.values import Api
from torchlint.facts.caller_inputs import deciding_number, rests_on_caller
from torchlint.facts.handlers import is_caught
from torchlint.facts.provenance import made_at
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir

_METHODS = frozenset({"item", "detach", "cpu", "numpy", "cuda", "to"})


_AS_TENSOR = "drop the call, or make a tensor with `torch.tensor` first"


@file_rule(
    "TL112",
    "tensor-method-on-number",
    Severity.ERROR,
    remedy="drop the call: the value is already a Python number",
    symptom=raises("AttributeError: .(float|int|bool)", "type"),
)
def tensor_method_on_number(trace: Trace) -> Iterator[Finding]:
    """`.item()` or another method of tensors is called on a Python number.

    A sum of `.item()` results is a `float`, which has no `item`. The line often runs for the first
    time at the end of an epoch.

    ## Bad
    ```python
    import torch

    total = 0.0
    total += torch.ones(3).sum().item()
    print(total.item())
    ```

    ## Good
    ```python
    import torch

    total = 0.0
    total += torch.ones(3).sum().item()
    print(total)
    ```
    """
    suspects = {each.node: each for each in trace.find(UNKNOWN_CALL) if _is_on_number(each)}
    if suspects:  # where it is a tensor on another path, the number is mostly an unused start value
        for each in trace.events:
            if each.node in suspects and not _is_on_number(each):
                del suspects[each.node]
    for call, event in suspects.items():
        if (
            isinstance(call, ir.Call)
            and isinstance(call.callee, ir.Attribute)
            and event.passed
            and not event.speculative
            and not is_caught(trace, event, AttributeError)
        ):
            subject, name = call.callee.value, call.callee.name
            edits = build.replace_expression(trace.module, call, subject.text)
            is_safe = not rests_on_caller(trace, subject, lambda each: deciding_number(trace, each))
            is_plain = name == "item" and not call.arguments
            fix = build.make_fix("drop `.item()`", edits, safe=is_safe) if is_plain else None
            steps = tuple(
                Step(each, "it is made here") for each in made_at(event.passed.values()[0], event)
            )
            yield Finding(
                call,
                f"`{subject.text}` is a Python number, which has no `{name}`",
                event,
                steps,
                fix,
                _AS_TENSOR if name in ("cuda", "to") else None,
            )


def _is_on_number(event: Event) -> bool:
    callee = event.args.get("callee")
    owner, _, name = callee.name.partition(".") if isinstance(callee, Api) else ("", "", "")
    return owner in ("int", "float") and name in _METHODS
