"""Fixes that keep a graph whole, or cut it in the right place."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from torchlint.domain.events import Event, Region
from torchlint.domain.objects import Instance
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import ALWAYS, Choice, Const, Value, items_of, number_kind
from torchlint.facts.autograd.data_attribute import (
    is_activation,
    is_changed_later,
    is_only_read,
)
from torchlint.facts.bindings import reads_of, target_of
from torchlint.facts.caller_inputs import is_known_tensor, keeps_type, runs_at
from torchlint.facts.callers import is_same_for_all
from torchlint.facts.exports import TO_NUMPY, Export, exports, is_reduction
from torchlint.facts.graph import sources
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import MUTATION, Trace, once
from torchlint.fixes import build
from torchlint.fixes.build import (
    add_argument,
    append,
    delete_statement,
    insert,
    make_fix,
    rename_attribute,
    replace,
    replace_expression,
)
from torchlint.fixes.edit import Fix
from torchlint.fixes.imports import spell
from torchlint.fixes.placing import add_after
from torchlint.libraries.pytorch.autograd import BACKWARD, GRAD, SET_REQUIRES_GRAD
from torchlint.libraries.pytorch.functions import APPLY
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, statement_of
from torchlint.syntax.names import names_in, root_name


def reattach(trace: Trace, cut: Event) -> Fix | None:
    node, module = cut.node, trace.module
    if cut.grad_enabled is False or node.source is not module.source:
        return None
    if _is_needed(trace, cut):
        return None
    name: str
    match node:
        case ir.Call() if cut.op == GRAD:
            given = cut.given.get("create_graph")
            edits = replace(given, "True") if given else add_argument(node, "create_graph=True")
            retains = cut.given.get("retain_graph")
            kept_too = replace(retains, "True") if retains and retains.text == "False" else ()
            return make_fix("pass `create_graph=True`", edits, kept_too, safe=False)
        case ir.Attribute(value=kept, name="data" as name):
            pass
        case ir.Call(callee=ir.Attribute(value=kept, name="item" | "detach" as name), arguments=[]):
            pass
        case ir.Call(callee=ir.Attribute(name="sample") as method) if _has_rsample(cut):
            return make_fix("use `rsample`", rename_attribute(method, "rsample"), safe=False)
        case ir.Call(arguments=[ir.Argument(value=kept), *_]) if cut.op == "torch.tensor":
            name = "torch.tensor"
            if {"dtype", "device"} & cut.given.keys():
                return None
            if listed := items_of(cut.receiver):
                return _stack(trace, node, kept) if _can_stack(listed.values) else None
        case _:
            return None
    target = target_of(module, node)
    if target and name == "item" and _any_needs_number(module, tuple(reads_of(module, target))):
        return None
    if target and target.text == kept.text:
        return make_fix(f"remove `{name}`", delete_statement(module, node), safe=False)
    return make_fix(f"remove `{name}`", replace_expression(module, node, kept.text), safe=False)


def _is_needed(trace: Trace, cut: Event) -> bool:
    """Whether some use of its result would raise if that had a graph."""
    if cut in _changed_in_place(trace):
        return True
    asked = (_behind_two_backwards, _outliving_a_pass, _behind_exports)
    return any(cut.node in places(trace) for places in asked)


@once
def _changed_in_place(trace: Trace) -> set[Event]:
    """The events whose results are changed, or get `requires_grad` assigned."""
    flagged = (
        each.receiver for each in trace.find(SET_REQUIRES_GRAD) if type(each.node) is not ir.Call
    )
    mutated = (each.mutates for each in trace.find(MUTATION) if each.mutates)
    return _origins((*flagged, *mutated))


@once
def _behind_two_backwards(trace: Trace) -> set[ir.Node]:
    """The places that feed calls of `backward` at several places."""
    roots = defaultdict(list)
    for backward in trace.find(BACKWARD):
        roots[backward.node].append(backward.receiver)
    fed = Counter(place for each in roots.values() for place in _places_behind(each))
    return {place for place, count in fed.items() if count > 1}


@once
def _outliving_a_pass(trace: Trace) -> set[ir.Node]:
    """The places with a result that two runs of `backward` get to, such as a carried state."""
    graphs = (_origins(sources([each.receiver])) for each in trace.find(BACKWARD))
    reached = Counter(made for each in graphs for made in each)
    return {made.node for made, count in reached.items() if count > 1}


@once
def _behind_exports(trace: Trace) -> set[ir.Node]:
    return _places_behind(each.tensor for each in exports(trace))


def _places_behind(values: Iterable[Value]) -> set[ir.Node]:
    whole = Choice(tuple((ALWAYS, each) for each in values))  # one walk for all that they share
    return {made.node for made in _origins(upstream(whole))}


def _origins(values: Iterable[Value]) -> set[Event]:
    return set(filter(None, map(origin, values)))


@lru_cache(maxsize=4)
def _any_needs_number(module: ir.Module, reads: tuple[ir.Node, ...]) -> bool:
    """All the cuts that are assigned to one variable ask the same."""
    return any(_needs_number(module, each) for each in reads)


def _needs_number(module: ir.Module, read: ir.Node) -> bool:
    """Whether it is stored or passed on, as to `round` or a log. Printing takes a tensor too."""
    match ancestors(module, read):
        case [ir.Argument(), ir.Call(callee=callee) as call, *_]:
            is_torch = (names_in(module).called(call) or "").startswith("torch.")
            return not is_torch and getattr(callee, "name", "") not in ("print", "format", "float")
        case [ir.Pair(), *_]:
            return True
    return False


def _can_stack(values: Sequence[Value]) -> bool:
    """`torch.tensor` takes single numbers of any rank, and `stack` needs one shape."""
    likes = [presumed(each) for each in values]
    return all(likes) and len({each.shape.rank for each in likes if each} - {None}) < 2


def _has_rsample(cut: Event) -> bool:
    sampled = cut.receiver
    return isinstance(sampled, Instance) and sampled.is_a("torch.distributions.Normal")


def _stack(trace: Trace, call: ir.Call, listed: ir.Node) -> Fix | None:
    spelling = spell(trace.module, call, "torch.stack")
    if spelling is None:
        return None
    edits = replace(call, f"{spelling.text}({listed.text})")
    return make_fix("use `torch.stack`", edits, spelling.edits, safe=False)


def detach_state(trace: Trace, backward: Event, state: Value) -> Fix | None:
    """Cut what each iteration hands to the next, once its own backward pass is done."""
    targets = [
        each.node
        for each in trace.assignments(state)
        if each.region is backward.region and each.index < backward.index
        if root_name(each.node)
    ]
    carried = [each for each in targets if _is_read_before_set(trace, each, backward.region)]
    choices = carried or [each for each in targets if isinstance(each, ir.Name)]
    if not isinstance(state, Tensor) or len({each.text for each in choices}) != 1:
        return None
    name = choices[0].text
    edits = add_after(trace.module, backward.node, f"{name} = {name}.detach()")
    return make_fix(f"detach `{name}` after each backward pass", edits, safe=False)


def _is_read_before_set(trace: Trace, target: ir.Node, region: Region) -> bool:
    """Whether a pass reads what the last one has left under this name."""
    found = statement_of(trace.module, target)
    reads = (each for each in reads_of(trace.module, target) if region.node.contains(each))
    return any(found and each.text == target.text and each.start < found[0].end for each in reads)


def detach_export(trace: Trace, export: Export) -> Fix | None:
    """An array has no `detach`, and the same line may get one from elsewhere."""
    event, node = export.event, export.node
    if node is None:
        return None
    is_tensor = isinstance(export.tensor, Tensor) and not export.tensor.is_inferred
    is_proven = is_tensor and is_same_for_all(trace, event, node)
    if not is_proven and event.op != TO_NUMPY:
        runs = {each for each in trace.find(event.op) if each.node is event.node}
        if not runs <= {each.event for each in exports(trace) if each.node is node}:
            return None
    suffix = ".detach().cpu().numpy()" if is_reduction(export) else ".detach()"
    return make_fix(f"add `{suffix}`", append(node, suffix), safe=is_proven)


def has_tensors_first(trace: Trace, count: Event, returned: int) -> bool:
    """Whether the gradients that it returns can belong to the first arguments of `apply`."""
    calls = (each for each in trace.find(APPLY) if each.index < count.index < each.stop)
    given = [value for each in calls if each.passed for value in each.passed.values()[1:]]
    return not any(isinstance(each, Const) or number_kind(each) for each in given[:returned])


def pad_gradients(node: ir.Node, returned: int, expected: int) -> Fix | None:
    value = node.value if isinstance(node, ir.Return) else None
    if isinstance(value, ir.Display) and len(value.items) == returned > 0:
        value = value.items[-1]
    elif returned != 1 or isinstance(value, ir.Display):
        return None
    if value is None or returned > expected:
        return None
    edits = insert(value, value.end, ", None" * (expected - returned))
    return make_fix("return `None` for the other inputs", edits, safe=False)


def detach_for_data(event: Event, node: ir.Attribute, trace: Trace) -> Fix | None:
    """Other objects have a `data` too, and with `detach` a change in place makes autograd raise."""
    runs = runs_at(trace, node)
    if not all(is_activation(each, trace) for each in runs):
        return None
    is_harmless = is_only_read(trace, node)
    if not is_harmless and is_changed_later(trace, event):
        return None
    is_tensor = all(is_known_tensor(each.receiver) for each in runs) and keeps_type(
        trace, node.value
    )
    edits = build.rename_attribute(node, "detach()")
    return build.make_fix("use `.detach()`", edits, safe=is_tensor and is_harmless)
