from collections.abc import Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.objects import Instance
from torchlint.domain.values import Api, Container, Symbol, Value
from torchlint.facts.caller_inputs import rests_on_caller, runs_at
from torchlint.facts.control import drawn_from
from torchlint.facts.handlers import is_caught
from torchlint.facts.trace import Trace
from torchlint.facts.variables import is_builtin
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises
from torchlint.syntax import ir


@rule(
    "TL118",
    "iterator-next-method",
    Severity.ERROR,
    on=UNKNOWN_CALL,
    remedy="use the builtin `next`",
    symptom=raises("no attribute .next"),
)
def iterator_next_method(event: Event, trace: Trace) -> Iterator[Finding]:
    """`.next()` is called on the iterator of a loader.

    That spelling is from Python 2. Loaders kept it until torch 1.13, and now raise an
    `AttributeError`.

    ## Bad
    ```python
    import torch

    loader = torch.utils.data.DataLoader([1, 2, 3])
    batch = iter(loader).next()
    ```

    ## Good
    ```python
    import torch

    loader = torch.utils.data.DataLoader([1, 2, 3])
    batch = next(iter(loader))
    ```
    """
    call = event.node
    if event["callee"] != Api("iterator.next") or (trace.torch_version or (2,)) < (1, 13):
        return
    if is_caught(trace, event, AttributeError):
        return
    if event.passed and isinstance(call, ir.Call) and isinstance(call.callee, ir.Attribute):
        iterator, subject = event.passed.values()[0], call.callee.value
        if isinstance(iterator, Container) and not any(map(_may_offer_next, iterator.sources)):
            fits = is_builtin(trace.module, call, "next") and not call.arguments
            fits &= all(each.args == event.args for each in runs_at(trace, call))
            edits = build.replace(call, f"next({build.operand(subject, ',')})") if fits else None
            is_known = not any(isinstance(each, Symbol) for each in drawn_from(iterator))
            is_safe = is_known and not rests_on_caller(trace, subject)
            fix = build.make_fix("use `next`", edits, safe=is_safe)
            yield Finding(
                call, f"the iterator `{subject.text}` has no method `next`", event, fix=fix
            )


def _may_offer_next(source: Value) -> bool:
    """An object of the user's own may be its own iterator."""
    return isinstance(source, Instance) and not source.is_a("torch.utils.data.DataLoader")
