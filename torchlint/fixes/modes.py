"""Edits that set a model's mode where it is run."""

from torchlint.domain.events import Event
from torchlint.domain.values import FALSE, Cell, Value
from torchlint.facts.bindings import binds
from torchlint.facts.modules.dropout import ATTENTION
from torchlint.facts.modules.instances import Method
from torchlint.facts.order import during, rounds_around, span_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.forwards import (
    EVAL,
    Forward,
    forwards_in,
    is_in_training_loop,
    mode_of,
)
from torchlint.fixes import build
from torchlint.fixes.build import make_fix
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_after, add_before, may_jump_out, siblings
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.libraries.pytorch.nn.module import modules
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in, statement_of


def _surroundings(trace: Trace, forward: Forward, other: list[Event]) -> list[ir.Node]:
    """A forward pass's statement, and each loop or `with` around it that holds no `other` event."""
    module, node, name = trace.module, forward.node, forward.name
    found = statement_of(module, node) if node.source is module.source else None
    if found is None or not name.replace(".", "").isidentifier() or _binds(found[0], name):
        return []
    statements = [found[0]]
    spans = {loop.node: span_of(loop) for _, loop in rounds_around(forward.first)}
    for each in ancestors(module, found[0]):
        holds_other = any(each.contains(event.node) for event in other)
        if holds_other or (each in spans and during(other, *spans[each])):
            break
        if not isinstance(each, (ir.For, ir.While, ir.With)) or _binds(each, name):
            break
        statements.append(each)
    return statements


def _binds(statement: ir.Node, name: str) -> bool:
    """Whether the name may mean something else inside a statement than before it."""
    has_function = any(isinstance(each, ir.Function) for each in ir.walk(statement))
    return has_function or binds(statement, name, name.partition(".")[0])


def _runs_of(trace: Trace, forward: Forward) -> list[Forward]:
    return [each for each in forwards_in(trace) if each.node is forward.node]


def _has_part_in_eval_mode(trace: Trace, model: Value) -> bool:
    parts = modules(model)[1:] if isinstance(model, Cell) else []
    return any(each.receiver is part for each in trace.find(EVAL) for part in parts)


def _last_evaluation(trace: Trace, forward: Forward, first: ir.Node) -> ir.Node:
    """The last statement of the block to run the model before it trains again."""
    last, backwards = first, trace.find(BACKWARD)
    for each in forwards_in(trace):
        if each.model is not forward.model or each.first.index < forward.stop:
            continue
        if each.trains or during(backwards, forward.stop, each.stop):
            break
        pair = siblings(trace.module, first, each.node)
        if pair is None or pair[0] is not first or pair[1].start < last.end:
            continue
        block = block_in(ancestors(trace.module, first)[0], first) or []
        passed = block[block.index(first) : block.index(pair[1]) + 1]
        if any(map(may_jump_out, passed)) or any(pair[1].contains(e.node) for e in backwards):
            break
        last = pair[1]
    return last


def eval_around(trace: Trace, forward: Forward) -> Fix | None:
    """Switch just before the evaluation, and back after it if any training follows."""
    module, name, backwards = trace.module, forward.name, trace.find(BACKWARD)
    places = _surroundings(trace, forward, backwards)
    runs = _runs_of(trace, forward)
    unswitched = [each for each in runs if any(mode_of(e) != FALSE for e in each.moded)]
    switches_back = any(
        during(backwards, each.stop, each.region.entry.stop) or is_in_training_loop(trace, each)
        for each in unswitched
    )
    if switches_back:
        if len(unswitched) < len(runs) or _has_part_in_eval_mode(trace, forward.model):
            return None  # `train()` would undo the `eval()` of another caller, or of that part
        places = [each for each in places if not may_jump_out(each)]
    if not places:
        return None
    title, edits = f"add `{name}.eval()`", [add_before(module, places[-1], f"{name}.eval()")]
    if switches_back:
        last = _last_evaluation(trace, forward, places[-1])
        edits.append(add_after(module, last, f"{name}.train()"))
        title += f", and `{name}.train()` afterwards"
    return make_fix(title, *edits, safe=False)


def train_before(trace: Trace, forward: Forward, switch: Event) -> Fix | None:
    """Not where the same line also evaluates, which would then be in train mode."""
    later = (each for each in _runs_of(trace, forward) if each.first.index > switch.index)
    if any(not each.trains and each.region.entry is forward.region.entry for each in later):
        return None
    switches = [each for each in trace.find(switch.op) if each.node is switch.node]
    places, code = _surroundings(trace, forward, switches), f"{forward.name}.train()"
    edits = add_before(trace.module, places[-1], code) if places else None
    return make_fix(f"add `{code}`", edits, safe=False)


def follow_mode(event: Event, method: Method) -> Fix | None:
    call, mode = event.node, f"{method.definition.parameters[0].name}.training"
    if not isinstance(call, ir.Call) or not method.definition.contains(call):
        return None
    if event.op != ATTENTION:
        edits = build.add_argument(call, f"training={mode}")
    elif rate := event.given.get("dropout_p"):
        edits = build.replace(rate, f"{build.operand(rate, 'if')} if {mode} else 0.0")
    else:
        return None
    return build.make_fix(f"follow `{mode}`", edits, safe=False)
