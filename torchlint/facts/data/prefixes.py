"""What wrappers put before the keys of a state dict."""

from torchlint.domain import guards
from torchlint.domain.events import Event
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.values import Cell, Value
from torchlint.facts.absence import called_name, unseen_calls
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.compiling import COMPILE
from torchlint.libraries.pytorch.wrappers import is_parallel
from torchlint.syntax import ir

INNER_MODULES = {"module.": ".module", "_orig_mod.": "._orig_mod"}


def is_optional(taken: Event, load: Event) -> bool:
    """Whether the user's machine or options decide if the model is wrapped."""
    own = {test: held for test, held in taken.guard.items() if test not in load.guard}
    return bool(own) and guards.is_free(own)


def prefix_of(trace: Trace, event: Event) -> str | None:
    """What the receiver's keys start with. A compiled model is told apart by its name."""
    module, written = event.receiver, event.given.get("self")
    if event not in trace.at(event.node):
        trace = next((each for each in trace.writers if event in each.at(event.node)), trace)
    if not isinstance(module, Instance) or "prefix" in event.given:
        return None
    compiled = [e for e in trace.find(COMPILE) if e.result is module and e.index < event.index]
    if not compiled:
        return "module." if is_parallel(module) else None if "module" in module.slots else ""
    named = [each for each in trace.assignments(module) if each.index == compiled[-1].stop]
    is_compiled = written and named and named[0].node.text == written.text
    is_compiled = is_compiled or written is compiled[-1].node
    is_certain = not is_parallel(module) and not compiled[-1].guard
    return "_orig_mod." if is_compiled and is_certain else None


def may_be_rekeyed(trace: Trace, state: Value, load: Event) -> bool:
    """Whether its keys may have been rewritten in place."""
    for each in (*unseen_calls(trace, 0, load.index), *trace.find("operator.setitem")):
        callee = each.args.get("callee")
        if called_name(each) in ("keys", "items", "values", "get"):
            continue
        touched = [*(each.passed.values() if each.passed else ())]
        touched += [callee.receiver] if isinstance(callee, Bound) else []
        if each.index < load.index and isinstance(state, Cell) and state in touched:
            return True
    return False


def before_renaming(trace: Trace, state: Value) -> tuple[Value, list[str]]:
    """The dict that a comprehension copies, and the texts that it only takes out of each key."""
    match getattr(state, "node", None):
        case ir.Comprehension(
            element=ir.Pair(key=key),
            clauses=[
                ir.Clause(
                    target=ir.Display(items=[name, _]),
                    iterable=ir.Call(callee=ir.Attribute(name="items")) as items,
                )
            ],
        ) if len(copied := trace.receivers.get(items, [])) == 1:
            removed = []
            while text := _removed_by(key):
                removed.append(text[0])
                key = text[1]
            if key and key.text == name.text:
                return copied[0], removed
    return state, []


def _removed_by(key: ir.Node | None) -> tuple[str, ir.Node] | None:
    match key:
        case ir.Call(
            callee=ir.Attribute(value=inner, name="removeprefix" | "replace"),
            arguments=[ir.Argument(value=ir.Literal(value=str(text))), *rest],
        ) if not rest or getattr(rest[0].value, "value", None) == "":
            return text, inner
    return None
