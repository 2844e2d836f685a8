"""Choose the element of a tuple that was meant, and write the fix that takes it."""

from collections.abc import Callable

from torchlint.domain.objects import Scope
from torchlint.domain.shapes import differ
from torchlint.domain.tensors import Tensor, is_integral, presumed
from torchlint.domain.values import Items, Symbol, Value
from torchlint.facts import scores
from torchlint.facts.bindings import reads_of, target_of
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.control import always_with
from torchlint.facts.graph import is_opaque
from torchlint.facts.modules.misplaced import Misplaced, producer
from torchlint.facts.provenance import origin, roots, upstream
from torchlint.facts.scores import Scale
from torchlint.facts.trace import Trace
from torchlint.facts.variables import names_by_word
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.non_tensors import VALUES_AND_INDICES
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in

_WANTED = {
    scores.CROSS_ENTROPY: (Scale.LOGITS, Scale.LOG_PROBABILITIES),
    scores.BCE_WITH_LOGITS: (Scale.LOGITS,),
    scores.NLL: (Scale.LOG_PROBABILITIES,),
    scores.KL: (Scale.LOG_PROBABILITIES,),
    scores.BCE: (Scale.PROBABILITIES,),
}
_OUTPUT_FIRST = ("RNN", "GRU", "LSTM", "LSTMCell", "MultiheadAttention")
_Test = Callable[[Value], bool]


def take_element(
    trace: Trace, use: Misplaced, items: Items, all_uses: list[Misplaced]
) -> Fix | None:
    if use.node is None or use.node.source is not trace.module.source or not items.exact:
        return None
    if "batch_sizes" in items.fields or _also_gets_tensors(trace, use, all_uses):
        return None
    is_proven = _is_refused(use) and is_same_for_all(trace, use.event, use.node)
    if len(items.values) == 1 and _is_stray(trace, items, all_uses):
        return build.make_fix("remove the comma", drop_comma(trace, items), safe=is_proven)
    if items.fields == VALUES_AND_INDICES:
        field = "indices" if _wants_indices(use) else "values"
        return build.make_fix(f"take `.{field}`", build.append(use.node, f".{field}"), safe=False)
    if isinstance(use.node, ir.Display):
        return None  # a tuple that is spelt out is meant for another callee
    siblings = [each for each in all_uses if each.value is items]
    index = _meant(use, items)
    if index is None:  # a loss elsewhere may tell which one is the prediction
        told = {_meant(each, items) for each in siblings} - {None}
        return _take(use.node, told.pop() or 0, safe=False) if len(told) == 1 else None
    if edits := _unpack(trace, use, items, index, all_uses):
        return build.make_fix("unpack the tuple", edits, safe=is_proven)
    return _take(use.node, index, safe=is_proven)


def _wants_indices(use: Misplaced) -> bool:
    event = use.event
    slots = {name for name, node in event.given.items() if node is use.node}
    is_label = "target" in slots and event.op in (scores.CROSS_ENTROPY, scores.NLL)
    return is_label or "index" in slots or event.name in ("eq", "ne", "one_hot", "embedding")


def drop_comma(trace: Trace, items: Items) -> build.Edits | None:
    """Turn `name = value,` into `name = value`."""
    node = items.node
    if not isinstance(node, ir.Display) or len(node.items) != 1 or node.text.endswith(")"):
        return None
    if node.source is not trace.module.source or isinstance(node.items[0], ir.Starred):
        return None
    return build.splice(node, node.end - 1, node.end, "") if node.text.endswith(",") else None


def _take(node: ir.Node, index: int, *, safe: bool) -> Fix | None:
    return build.make_fix(f"take element {index}", build.append(node, f"[{index}]"), safe=safe)


def _also_gets_tensors(trace: Trace, use: Misplaced, all_uses: list[Misplaced]) -> bool:
    """Whether the same code runs without the mistake too, where an index would pick a row."""
    failing = {each.event for each in all_uses}
    spans = (use.event.node, *ancestors(trace.module, use.event.node)[:1])
    return any(
        each.node in spans
        and each.op.startswith("torch.")
        and each.name != "__call__"
        and each not in failing
        and not any(origin(value) in failing for value in each.inputs)
        for each in trace.events
    )


def _is_refused(use: Misplaced) -> bool:
    """A criterion that is not seen may take tuples, and so may an operand of unknown type."""
    event = use.event
    if event.op.startswith("operator.") and event.name != "getitem":
        return False
    return not is_opaque(event) and event.name not in ("mul", "eq", "ne")


def _is_stray(trace: Trace, items: Items, all_uses: list[Misplaced]) -> bool:
    """Whether a comma in an assignment makes it, and nothing reads it as a tuple."""
    target = target_of(trace.module, items.node) if items.node else None
    misused = {
        each.node
        for each in all_uses
        if isinstance(each.value, Items) and each.value.node is items.node
    }
    if target is None or drop_comma(trace, items) is None:
        return False
    return misused.issuperset(reads_of(trace.module, target))


def _meant(use: Misplaced, items: Items) -> int | None:
    if (made := producer(items)) and made.name == "pad_packed_sequence":
        return 0
    if made and made.layer:
        return 0 if made.layer.class_name in _OUTPUT_FIRST else None
    if "logits" in items.fields and use.event.op == scores.CROSS_ENTROPY:
        return items.fields.index("logits")
    left = [each for each in items.values if isinstance(each, (Tensor, Symbol))]
    for test in _tests(use, left):
        left = [each for each in left if test(each)] or left
    return items.values.index(left[0]) if len(left) == 1 else None


def _tests(use: Misplaced, candidates: list[Tensor | Symbol]) -> list[_Test]:
    """What the prediction among a model's outputs is like, the surest sign first."""
    event = use.event
    is_prediction = event.passed and event.args.get("input") is use.value and "target" in event.args
    if not is_prediction and not is_opaque(event):
        return []
    wanted = _WANTED.get(event.op, (Scale.LOGITS,) if is_opaque(event) else ())
    target = presumed(event.args.get("target", use.value))
    sizes = (
        target.shape.dims if target and event.op not in (scores.CROSS_ENTROPY, scores.NLL) else ()
    )

    def is_usable(value: Value) -> bool:
        like, found = presumed(value), scores.scores_in(value)
        if like and (is_integral(like.dtype) or like.shape.rank == 0):
            return False
        if like and any(map(differ, reversed(like.shape.dims), reversed(sizes))):
            return False
        return not (found and wanted) or found.scale in wanted

    def is_last(value: Value) -> bool:
        """No usable output is computed from it, as logits are from features."""
        own = roots(value)
        later = (each for each in candidates if each is not value and is_usable(each))
        return not any(source in own for each in later for source in upstream(each))

    is_classification = event.op in _WANTED or is_opaque(event)
    return [is_usable, is_last] if is_classification else [is_usable]


def _is_only_misused(trace: Trace, use: Misplaced, all_uses: list[Misplaced]) -> bool:
    """Whether the tuple has one name, a variable, which is never read as a tuple."""
    named = trace.assignments(use.value)
    if len(named) != 1 or not isinstance(named[0]["owner"], Scope):
        return False
    target = named[0].node
    if not isinstance(target, ir.Name) or target.source is not trace.module.source:
        return False
    scope = names_in(trace.module).scope_at(target).node
    misused = {each.node for each in all_uses if each.value is use.value}
    return all(each is target or each in misused for each in names_by_word(scope)[target.name])


def _unpack(
    trace: Trace, use: Misplaced, items: Items, index: int, all_uses: list[Misplaced]
) -> build.Edits | None:
    if len(items.values) < 2 or not _is_only_misused(trace, use, all_uses):
        return None
    names, target = names_in(trace.module), trace.assignments(items)[0].node
    is_global = names.scope_at(target).node is trace.module
    if is_global and not always_with(trace.assignments(items)[0], use.event):
        return None  # where the mistake is not reached, another file may import the tuple
    statement = ancestors(trace.module, target)[0]
    if not isinstance(statement, ir.Assign) or statement.annotation or len(statement.targets) > 1:
        return None
    if names.is_read(names.scope_at(target), "_"):
        return None
    targets = (target.text if n == index else "_" for n in range(len(items.values)))
    return build.replace(target, ", ".join(targets))
