"""Edits that set a model's mode where it is run."""

from torchlint.domain.events import Event
from torchlint.facts.bindings import binds
from torchlint.facts.modules.dropout import ATTENTION
from torchlint.facts.modules.instances import Method
from torchlint.facts.order import during, rounds_around, span_of
from torchlint.facts.trace import Trace
from torchlint.facts.training.forwards import Forward, is_in_training_loop
from torchlint.fixes import build
from torchlint.fixes.build import make_fix
from torchlint.fixes.edit import Fix
from torchlint.fixes.placing import add_after, add_before
from torchlint.libraries.pytorch.autograd import BACKWARD
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, statement_of


def _surroundings(trace: Trace, forward: Forward, other: list[Event]) -> ir.Node | None:
    """The widest loop or `with` around a forward pass that holds none of the `other` events."""
    module, node, name = trace.module, forward.node, forward.name
    found = statement_of(module, node) if node.source is module.source else None
    if found is None or not name.replace(".", "").isidentifier() or _binds(found[0], name):
        return None
    statement = found[0]
    spans = {loop.node: span_of(loop) for _, loop in rounds_around(forward.first)}
    for each in ancestors(module, statement):
        holds_other = any(each.contains(event.node) for event in other)
        if holds_other or (each in spans and during(other, *spans[each])):
            break
        if not isinstance(each, (ir.For, ir.While, ir.With)) or _binds(each, name):
            break
        statement = each
    return statement


def _binds(statement: ir.Node, name: str) -> bool:
    """Whether the name may mean something else inside a statement than before it."""
    has_function = any(isinstance(each, ir.Function) for each in ir.walk(statement))
    return has_function or binds(statement, name, name.partition(".")[0])


def eval_around(trace: Trace, forward: Forward) -> Fix | None:
    """Switch just before the evaluation, and back after it if any training follows."""
    module, name, backwards = trace.module, forward.name, trace.find(BACKWARD)
    statement = _surroundings(trace, forward, backwards)
    if statement is None:
        return None
    title, edits = f"add `{name}.eval()`", [add_before(module, statement, f"{name}.eval()")]
    trains_later = during(backwards, forward.stop, forward.region.entry.stop)
    if trains_later or is_in_training_loop(trace, forward):
        if any(isinstance(each, ir.Return) for each in ir.walk(statement)):
            return None
        edits.append(add_after(module, statement, f"{name}.train()"))
        title += f", and `{name}.train()` afterwards"
    return make_fix(title, *edits, safe=False)


def train_before(trace: Trace, forward: Forward, switch: Event) -> Fix | None:
    switches = [each for each in trace.find(switch.op) if each.node is switch.node]
    statement, code = _surroundings(trace, forward, switches), f"{forward.name}.train()"
    edits = add_before(trace.module, statement, code) if statement else None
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
