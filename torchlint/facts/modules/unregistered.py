"""Layers and parameters that a module holds without knowing of them."""

from collections.abc import Iterator

from torchlint.domain.events import ASSIGN, Event
from torchlint.domain.join import members
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Class, Function, Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Container, Items, Value, as_text, content, pairs
from torchlint.facts.absence import reachable, unseen_calls
from torchlint.facts.modules.instances import Method, as_module, constructions, has_weights
from torchlint.facts.provenance import operands_of
from torchlint.facts.trace import Trace, identity
from torchlint.libraries.pytorch.nn.containers import MODULE_LIST, SEQUENTIAL
from torchlint.libraries.pytorch.nn.module import MODULE, modules
from torchlint.syntax import ir

_PREPARES = tuple(f"{MODULE}.{each}" for each in ("load_state_dict", "requires_grad_"))


def unregistered_holders(trace: Trace) -> Iterator[tuple[Event, Value, list[Value]]]:
    """Each assignment of a plain container in a constructor, with the parts that it hides."""
    for built in constructions(trace):
        events = trace.inside(built.region)
        stored = {
            as_text(each["name"]) or "": each
            for each in events
            if each.op == ASSIGN
            and each["owner"] is built.module
            and each["value"] is not each["previous"]
        }
        for name, event in stored.items():
            holder = event["value"]
            if not isinstance(holder, (Container, Items)):
                continue
            if name not in built.module.slots or _is_hidden_on_purpose(holder):
                continue
            parts = _trainable_parts(holder, events)
            if not parts or _is_kept_apart(trace, built, name, parts):
                continue
            if not _is_looked_after(trace, built, parts):
                yield event, holder, parts


def elements_of(holder: Value) -> list[Value]:
    if isinstance(holder, Container):
        is_dict = holder.kind == "dict"
        held = [value for _, value in pairs(holder)] if is_dict else list(content(holder).values)
    else:
        held = list(holder.values) if isinstance(holder, Items) else []
    return [each for value in held for each in members(value)]


def _leaves(holder: Value, depth: int = 3) -> Iterator[Value]:
    for each in elements_of(holder):
        yield from _leaves(each, depth - 1) if depth and elements_of(each) else [each]


def _is_hidden_on_purpose(holder: Container | Items) -> bool:
    written = holder.node
    return isinstance(written, ir.Display) and len(written.items) == len(elements_of(holder)) == 1


def _trainable_parts(holder: Value, events: list[Event]) -> list[Value]:
    """Those that the constructor made itself: what it was given belongs to someone else."""
    made = {each.receiver for each in events if each.op in LIBRARY.bases}
    made |= {identity(each.result) for each in events if each.op == "torch.nn.Parameter"}
    made |= {each.result for each in events if each.op == "copy.deepcopy"}
    own = (each for each in _leaves(holder) if identity(each) in made)
    return [
        each
        for each in own
        if (
            has_weights(each)
            if isinstance(each, Instance)
            else getattr(each, "is_parameter", False)
        )
    ]


def _is_kept_apart(trace: Trace, built: Method, name: str, parts: list[Value]) -> bool:
    """They are frozen or loaded on the spot, or a method registers them or hands them out."""
    prepared = (each for each in trace.inside(built.region) if each.op in _PREPARES)
    if any(each.receiver in parts for each in prepared):
        return True
    classes = [each for each in built.module.lineage if isinstance(each, Class)]
    if any("parameters" in each.slots for each in classes):
        return True
    methods = [each for cls in classes for each in cls.node.body if isinstance(each, ir.Function)]
    if any({name, "add_module"} <= each.mentions for each in methods if each.name != "__init__"):
        return True
    return isinstance(parts[0], Tensor) and any(
        isinstance(each, ir.Return) and getattr(each.value, "name", None) == name
        for each in ir.walk(*methods)
    )


def _is_stacked_by_subclass(trace: Trace, built: Method, parts: list[Value]) -> bool:
    """Whether another run of this constructor has these layers end up in a container."""
    places = {each.node for each in parts if isinstance(each, Instance)}
    stacks = (as_module(each.receiver) for each in trace.find(MODULE_LIST, SEQUENTIAL))
    stacked = (as_module(each) for stack in stacks if stack for each in content(stack).values)
    return any(e and e.node in places and built.definition.contains(e.node) for e in stacked)


def _is_looked_after(trace: Trace, built: Method, parts: list[Value]) -> bool:
    """Whether one of them is registered some other way, or may be, or is trained by hand."""
    if "_modules" in built.definition.mentions or "_parameters" in built.definition.mentions:
        return True
    if _is_stacked_by_subclass(trace, built, parts):
        return True
    attributes = (each["value"] for each in trace.find(ASSIGN) if as_module(each["owner"]))
    known = [built.module, *(each for value in attributes for each in members(value))]
    known += [inner for each in set(map(as_module, known)) if each for inner in modules(each)]
    known += [part for each in known if (held := as_module(each)) for part in content(held).values]
    known += (each.receiver for each in trace.find(f"{MODULE}.parameters"))
    calls = list(unseen_calls(trace, built.region.start, built.region.stop))
    if any(isinstance(e["callee"], Function) and built.module in operands_of(e) for e in calls):
        return True  # one of its own methods, past the budget
    given = (value for call in calls if call.passed for value in call.passed.values())
    known += reachable(each for each in given if each is not built.module)
    return not set(map(identity, parts)).isdisjoint(map(identity, known))
