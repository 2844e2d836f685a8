"""Statements that do nothing: a dropped result, or a method that is not called."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Bound
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import Api, Symbol, Value, kind_of
from torchlint.facts.trace import Trace
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.display import is_displayed
from torchlint.syntax.names import names_in

_TAKE_NO_DATA = frozenset({"sigmoid", "tanh", "relu", "softmax", "log_softmax", "flatten"})


def changes_nothing(event: Event) -> bool:
    if event.speculative or event.mutates or event.layer or event.fault or "out" in event.given:
        return False
    if event.op.startswith(("torch.nn.Module.", "torch.distributed.")) or not event.op.startswith(
        "torch."
    ):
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


def is_called_by_name(method: ir.Attribute, trace: Trace) -> bool:
    """As `total` after `total = x.sum`."""
    match ancestors(trace.module, method):
        case [ir.Assign(targets=[target]), *_]:
            return any(each.text == target.text for each in names_in(trace.module).calls)
    return False


def torch_name(value: Value) -> str | None:
    callee = value.callee if isinstance(value, Bound) else value
    is_torch = isinstance(callee, Api) and callee.name.startswith("torch.")
    return callee.name.rpartition(".")[2] if isinstance(callee, Api) and is_torch else None
