from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Symbol, Value, kind_of
from torchlint.facts.trace import Trace
from torchlint.rules.api.keeping_results import assignment, remedy_for
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import shows
from torchlint.syntax import ir
from torchlint.syntax.display import is_displayed

_PURE = frozenset(
    """to cuda cpu float double half long int bool type type_as detach clone contiguous view view_as
    reshape flatten permute transpose t squeeze unsqueeze expand expand_as repeat masked_fill
    masked_scatter scatter scatter_add index_add index_fill index_copy clamp clamp_min
    clamp_max add sub mul div pow abs sqrt exp log neg round sigmoid tanh relu softmax
    log_softmax normalize dropout nan_to_num flip roll triu tril lerp addcmul addcdiv cat
    stack where pad""".split()
)
_TAKE_NO_DATA = frozenset({"sigmoid", "tanh", "relu", "softmax", "log_softmax", "flatten"})


@file_rule(
    "TL116",
    "result-dropped",
    Severity.WARNING,
    remedy="assign the result",
    symptom=shows("result_dropped", "device"),
)
def result_dropped(trace: Trace) -> Iterator[Finding]:
    """The result of an operation that does not work in place is thrown away.

    `x.to(device)` moves a module, but of a tensor it returns a copy. `masked_fill`, `clamp` and the
    rest leave their input as it was, unless their name ends in an underscore.

    ## Bad
    ```python
    import torch

    scores = torch.randn(4)
    scores.clamp(min=0)
    print(scores)
    ```

    ## Good
    ```python
    import torch

    scores = torch.randn(4)
    scores = scores.clamp(min=0)
    print(scores)
    ```
    """
    for event in trace.events:
        if (
            event.dropped
            and event.name in _PURE
            and _has_no_effect(event)
            and isinstance(call := event.node, ir.Call)
        ):
            written = next(iter(event.given.values()), None)
            subject = f"`{written.text}` is not changed" if written else "nothing is changed"
            message = f"the result of `{event.name}` is dropped, and {subject}"
            fix, remedy = assignment(event, trace), remedy_for(event, trace)
            yield Finding(call, message, event, fix=fix, remedy=remedy)


def _has_no_effect(event: Event) -> bool:
    if event.speculative or event.mutates or event.layer or event.fault or "out" in event.given:
        return False
    if event.op.startswith("torch.nn.Module.") or not event.op.startswith("torch."):
        return False
    if "inplace" in event.given or (event.passed and event.passed.more_keywords):
        return False
    written = event.node.callee if isinstance(event.node, ir.Call) else None
    if (
        not isinstance(written, ir.Attribute)
        or written.name.endswith("_")
        or is_displayed(event.node)
    ):
        return False
    if _is_shown_in_an_export(event):
        return False
    subject = event.passed.values()[0] if event.passed and event.passed.values() else None
    if event.name in _TAKE_NO_DATA and event.given.get("input") is written.value:
        others = event.passed.values()[1:] if event.passed else []
        if not _is_known(subject) and any(kind_of(each) is None for each in others):
            return False  # a method of some other class, as in `head.softmax(features)`
    if isinstance(subject, Symbol) and event.given.get("input") is written.value:
        # Modules move themselves, and sets add in place: an unknown must look like data.
        like = presumed(subject)
        return (like is not None and bool(like.shape.dims)) or isinstance(event.result, Tensor)
    return True


def _is_shown_in_an_export(event: Event) -> bool:
    """A script made from a notebook still has the expressions whose values the cells showed."""
    written = next(iter(event.given.values()), None)
    return event.node.source.position(event.node.start)[1] == 1 and isinstance(written, ir.Call)


def _is_known(subject: Value | None) -> bool:
    return isinstance(subject, Tensor) and not subject.is_inferred
