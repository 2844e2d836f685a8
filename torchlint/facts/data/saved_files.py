"""Pair what is loaded with what this script, or another, saves under the same path."""

import re
from collections import OrderedDict
from collections.abc import Hashable, Iterator

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.join import members
from torchlint.domain.objects import Bound, Instance
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import PATH, Const, Items, Symbol, Value, as_text, kind_of
from torchlint.facts.absence import called_name, reachable
from torchlint.facts.bindings import reads_of
from torchlint.facts.caller_inputs import runs_at
from torchlint.facts.order import in_order
from torchlint.facts.provenance import origin, roots
from torchlint.facts.trace import Trace, identity
from torchlint.facts.uses import is_tested
from torchlint.libraries.pytorch.checkpoints import (
    CONTENTS,
    DICT,
    LOAD,
    LOAD_STATE_DICT,
    SAVE,
    STATE_DICT,
)
from torchlint.libraries.pytorch.nn.module import MODULE, MODULE_CALL, is_module
from torchlint.libraries.settings.files import OPENED
from torchlint.libraries.stdlib.paths import path_named
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_BUILDS_PATHS = frozenset(
    {"os.path.join", "operator.add", "operator.truediv", "operator.mod", "str.format", "str"}
)
_MODULE_USES = tuple(f"{MODULE}.{each}" for each in ("eval", "train", "parameters"))
LOADS_OF_STATE = (LOAD_STATE_DICT, "?.load_state_dict")
TAKES_OF_STATE = (STATE_DICT, "?.state_dict")
_MOVES = ("torch.Tensor.to", "torch.Tensor.cuda", "torch.Tensor.cpu")
_PLAIN_METHODS = frozenset({*dir(OrderedDict), *dir(tuple), "_asdict"})
_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
_REPORT = ("missing_keys", "unexpected_keys")


def is_path_object(value: Value) -> bool:
    return kind_of(value) == PATH


def _spelling(trace: Trace, value: Value, node: ir.Node | None) -> ir.Node | None:
    """The expression behind a variable, or behind the call of a function that has one `return`."""
    if isinstance(node, (ir.Name, ir.Attribute)):
        for named in trace.assignments(value)[:1]:
            match ancestors(trace.module, named.node):
                case [ir.Assign(value=written), *_]:
                    node = written
    called = next((each.function for each in trace.regions if each.node is node), None)
    if called is None:
        return node
    returns = [each.value for each in ir.walk(*called.node.body) if isinstance(each, ir.Return)]
    return returns[0] if len(returns) == 1 else None


def path_key(trace: Trace, value: Value, node: ir.Node | None) -> Hashable:
    """Equal for two paths that are built alike, whatever numbers they hold."""
    made = origin(value)
    if isinstance(value, Const):
        return str(value.value) if kind_of(value) in ("str", PATH) else int
    if isinstance(value, Instance) and OPENED in value.slots:
        return path_key(trace, value.slots[OPENED], None)
    is_built = made and (made.op in _BUILDS_PATHS or is_path_object(value))
    if is_built and made and made.passed and made.passed.positional:
        return tuple(path_key(trace, *each) for each in made.passed.positional)
    if kind_of(value) == "str":
        node = _spelling(trace, value, node)
    if isinstance(node, ir.FormattedText):
        names = (each.text for each in node.parts)
        pattern = _PLACEHOLDER.sub("{}", node.text[2:-1])
        return pattern if re.search(r"\w\W*\.\w|\w_", pattern) else (pattern, *names)
    return int if kind_of(value) == "int" else id(value)


def saves_for(trace: Trace, load: Event) -> list[Event]:
    return saves_under(trace, load["f"], load.given.get("f"))


def saves_under(trace: Trace, file: Value, written: ir.Node | None) -> list[Event]:
    path = path_key(trace, file, written)
    own = [e for e in trace.find(SAVE) if path_key(trace, e["f"], e.given.get("f")) == path]
    usual = path_named(file)
    if own or usual is None:
        return own
    others = (each for writer in trace.writers for each in writer.find(SAVE))
    return [each for each in others if path_named(each["f"]) == usual]


def _returned_by(value: Value) -> Event | None:
    """Its origin, unless it is only an element of what that returned, such as a key."""
    made = origin(value)
    return made if made and identity(made.result) is identity(value) else None


def entries(value: Value) -> dict[str | None, Value]:
    """The values of a frozen dict by their keys."""
    pairs = value.values if isinstance(value, Items) and value.fields == DICT else ()
    return {as_text(each.values[0]): each.values[1] for each in pairs if isinstance(each, Items)}


def loaded_by(value: Value) -> Event | None:
    """The load that a value, or the checkpoint that it was taken from, came from."""
    made = _returned_by(value)
    if made and made.op == "operator.getitem":
        return loaded_by(made.receiver)
    return made if made and made.op == LOAD else None


def as_saved(trace: Trace, value: Value) -> list[Value]:
    """All that a loaded value may have been when it was saved; nothing if that is not known."""
    made = _returned_by(value)
    if made and made.op == LOAD:
        return [one for each in saves_for(trace, made) for one in members(each[CONTENTS])]
    if made is None or made.op != "operator.getitem":
        return []
    found = [
        entries(each).get(as_text(made["index"]) or "") for each in as_saved(trace, made.receiver)
    ]
    return [one for each in found if each for one in members(each)] if all(found) else []


def taken_by(value: Value) -> Event | None:
    """The call of `state_dict` that a value is the result of, or a copy of that."""
    sources = roots(value, ("deepcopy", "copy"))
    made = _returned_by(sources[0]) if len(sources) == 1 else None
    return made if made and made.name == STATE_DICT.rpartition(".")[2] else None


def uses_as_module(trace: Trace, *, moves: bool) -> Iterator[tuple[Event, Value]]:
    """Each time that an unknown value is called, or has a method of modules called on it.

    With `moves`, any method counts that dicts and tuples lack, although a tensor may have it.
    """
    ops = (*_MODULE_USES, MODULE_CALL, UNKNOWN_CALL, *LOADS_OF_STATE, *TAKES_OF_STATE)
    for event in in_order(trace.find(*ops), trace.find(*_MOVES) if moves else ()):
        used = event.receiver
        if moves and isinstance(used, Bound) and called_name(event) not in _PLAIN_METHODS:
            used = used.receiver
        if event.speculative or not isinstance(used, (Symbol, Tensor)):
            continue
        subject = roots(used, ("to", "cuda", "cpu"))
        if len(subject) == 1 and _returned_by(subject[0]) and not is_tested(event, subject[0]):
            yield event, subject[0]


def rebinding_by(trace: Trace, load: Event) -> ir.Assign | None:
    """`model = model.load_state_dict(...)`."""
    receiver = load.given.get("self")
    match ancestors(trace.module, load.node)[:1]:
        case [ir.Assign(targets=[target]) as whole] if receiver and target.text == receiver.text:
            return whole
    return None


def reads_report(trace: Trace, rebinding: ir.Assign) -> bool:
    reads = reads_of(trace.module, rebinding.targets[0])
    users = (ancestors(trace.module, each)[0] for each in reads)
    return any(
        (isinstance(each, ir.Attribute) and each.name in _REPORT)
        or (isinstance(each, ir.Assign) and isinstance(each.targets[0], ir.Display))
        for each in users
    )


def has_other_branch(trace: Trace, node: ir.Node) -> bool:
    """Whether an `if` uses the same entry in another way, for checkpoints of another kind."""
    nearest = next((e for e in ancestors(trace.module, node) if isinstance(e, ir.If)), None)
    if nearest is None or not isinstance(node, ir.Subscript):
        return False
    arms = (nearest.body, nearest.otherwise)
    return all(any(node.text in each.text for each in arm) for arm in arms)


def is_path(value: Value) -> bool:
    made = origin(value)
    is_option = isinstance(value, Symbol) and made is not None and made.name == "add_argument"
    return (
        kind_of(value) == "str"
        or is_path_object(value)
        or (is_option and made is not None and "type" not in made.given)
    )


def keys_of_state_dicts(checkpoint: Value) -> list[str]:
    """Those of modules, and of what may be modules."""
    return [
        key
        for key, value in entries(checkpoint).items()
        if key and (taken := taken_by(value)) and (is_module(taken.receiver) or taken.op[0] == "?")
    ]


def allows_more_types(trace: Trace) -> bool:
    """Whether the file widens what `weights_only` lets through, by a call or the environment."""
    texts = (each.value for each in ir.walk(trace.module) if isinstance(each, ir.Literal))
    is_allowed = not trace.module.mentions.isdisjoint(("safe_globals", "add_safe_globals"))
    return is_allowed or "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD" in texts


def may_hold_objects(trace: Trace, load: ir.Call) -> bool:
    """Whether the program saves an object, or takes what it loads for a model."""
    saved = reachable(each.receiver for each in trace.find("torch.save"))
    loaded = {id(identity(each.result)) for each in runs_at(trace, load)}
    used = (
        receiver
        for call, receivers in trace.receivers.items()
        if getattr(call.callee, "name", "") in ("eval", "train", "state_dict", "parameters")
        for receiver in receivers
    )
    return any(isinstance(each, Instance) for each in saved) or any(
        id(identity(each)) in loaded for each in used
    )


def is_own_file(trace: Trace, call: ir.Call) -> bool:
    """Whether each run of a `torch.load` reads what this program saves: by path, or by keys."""
    written = [entries(one) for each in trace.find(SAVE) for one in members(each[CONTENTS])]

    def is_own(load: Event) -> bool:
        reads = (each for each in trace.find("operator.getitem") if each.receiver is load.result)
        keys = {as_text(each["index"]) for each in reads} - {None}
        has_keys = bool(keys) and any(keys <= each.keys() for each in written)
        return has_keys or bool(saves_for(trace, load))

    loads = [each for each in runs_at(trace, call) if each.op == LOAD]
    return bool(loads) and all(map(is_own, loads))
