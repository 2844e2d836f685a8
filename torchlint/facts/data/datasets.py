"""The user's own dataset classes."""

from torchlint.domain.events import UNKNOWN_CALL
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Class, Instance
from torchlint.domain.values import Api, Value
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.data import DATASET, ITERABLE_DATASET
from torchlint.syntax import ir

_BASES_WITHOUT_METHODS = (DATASET, ITERABLE_DATASET, "abc.ABC", "typing.Generic")
# Each worker has its own seed.
_RANDOM = frozenset({
    "rand", "randn", "randint", "randrange", "choice", "choices", "sample", "multinomial",
    "uniform", "normal", "integers",
})  # fmt: skip
# A queue or a socket hands each item out once.
_SHARED_OUT = frozenset({"get_nowait", "recv", "Queue", "queue", "getpid"})


def classes_of(dataset: Value) -> list[Class]:
    """Its classes, if every method that it has is in sight."""
    if not isinstance(dataset, Instance):
        return []
    classes = [each for each in dataset.lineage if isinstance(each, Class)]
    others = set(dataset.lineage).difference(classes, map(Api, _BASES_WITHOUT_METHODS))
    return [] if others or any(each.node.decorators for each in classes) else classes


def methods_of(classes: list[Class]) -> list[ir.Function]:
    return [each for cls in classes for each in cls.node.body if isinstance(each, ir.Function)]


def _walks_items(start: ir.Function) -> bool:
    """Whether it yields each item that it keeps: chance then only alters them."""
    match start.body[-1]:
        case ir.For(iterable=ir.Attribute(), target=target, body=[*_, last]):
            names = {each.name for each in ir.walk(target) if isinstance(each, ir.Name)}
            match last:
                case ir.Expression(value=ir.Yield(value=ir.Display(items=items))):
                    return any(each.text in names for each in items)
    return False


def _may_split_itself(source: Value) -> bool:
    """The streams of other libraries know about workers."""
    made = origin(source)
    if made is None or made.op != UNKNOWN_CALL:
        return False
    callee = made["callee"]
    return not (isinstance(callee, Api) and LIBRARY.is_harmless(callee.name))


def unsplit_iteration(trace: Trace, dataset: Instance) -> ir.Function | None:
    """The `__iter__` of an iterable dataset, if it gives every worker the same items."""
    methods = methods_of(classes_of(dataset) if dataset.is_a(ITERABLE_DATASET) else [])
    start = next((each for each in methods if each.name == "__iter__"), None)
    mentions = {name for each in methods for name in each.mentions}
    if start is None or mentions & _SHARED_OUT or (mentions & _RANDOM and not _walks_items(start)):
        return None
    for each in trace.module.body:
        if isinstance(each, ir.Function) and each.name in mentions:
            mentions |= each.mentions
    asks = any("worker" in each or "shard" in each for each in mentions)
    return None if asks or any(map(_may_split_itself, dataset.slots.values())) else start
