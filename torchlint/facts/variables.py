"""Where a variable is set and where it is read, on every path, whether or not the run took it."""

import builtins
from collections import defaultdict
from functools import lru_cache

from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import Scope, names_in

_BINDERS = (ir.Assign, ir.AugmentedAssign, ir.For, ir.Clause, ir.Walrus, ir.WithItem, ir.Handler)
_GIVE_ITSELF = ("to", "cuda", "cpu", "float", "double", "half", "train", "eval", "requires_grad_")


@lru_cache(maxsize=4)
def names_by_word(code: ir.Node) -> dict[str, list[ir.Name]]:
    found = defaultdict(list)
    for node in ir.walk(code):
        if isinstance(node, ir.Name):
            found[node.name].append(node)
    return found


@lru_cache(maxsize=4096)
def home_of(module: ir.Module, variable: ir.Name) -> Scope | None:
    """The scope that holds the variable. None for a builtin, or a name that is never bound."""
    return names_in(module).scope_at(variable).owner(variable.name)


def is_builtin(module: ir.Module, place: ir.Node, word: str) -> bool:
    return hasattr(builtins, word) and not names_in(module).scope_at(place).owner(word)


def mentions_of(module: ir.Module, variable: ir.Name) -> list[ir.Name]:
    """Each place that reads or sets this very variable."""
    home = home_of(module, variable)
    return [each for each in names_by_word(module)[variable.name] if home_of(module, each) is home]


@lru_cache(maxsize=4096)
def setter_of(module: ir.Module, mention: ir.Node) -> ir.Node | None:
    """The assignment, loop or the like that has `mention` among its targets."""
    for parent in ancestors(module, mention):
        if isinstance(parent, _BINDERS):
            targets = parent.targets if isinstance(parent, ir.Assign) else [parent.target]
            return parent if mention in targets else None
        if not isinstance(parent, (ir.Display, ir.Starred)):
            break
        mention = parent
    return None


def readers_of(module: ir.Module, variable: ir.Name) -> list[ir.Name]:
    """The target of `x += 1` is read too."""
    return [
        each
        for each in mentions_of(module, variable)
        if isinstance(setter_of(module, each), ir.AugmentedAssign | None)
    ]


def rebinding_is_seen(module: ir.Module, variable: ir.Name, statement: ir.Node) -> bool:
    """Whether `variable = ...` in place of a statement sets the same variable, for later code."""
    home = home_of(module, variable)
    if home is not names_in(module).scope_at(variable):
        return False  # it would make a new local
    loops = [each for each in ancestors(module, statement) if isinstance(each, (ir.For, ir.While))]
    reads = [each for each in readers_of(module, variable) if not statement.contains(each)]
    binders = {setter_of(module, each) for each in mentions_of(module, variable)}
    if own := next((each for each in loops if each in binders), None):
        return any(own.contains(each) and each.start > statement.start for each in reads)
    start = loops[-1].start if loops else statement.start
    return home.node is module or any(each.start > start for each in reads)


def stays_in_sight(module: ir.Module, node: ir.Node) -> bool:
    """Whether an object is only called, entered or asked for attributes, and never handed on."""
    match ancestors(module, node)[0]:
        case ir.Assign(targets=[ir.Name() as name]) if not isinstance(node, ir.Name):
            home = home_of(module, name)
            is_attribute = home is None or isinstance(home.node, ir.Class)
            return not is_attribute and all(
                stays_in_sight(module, each) for each in readers_of(module, name)
            )
        case ir.Attribute(name=name) as method if name in _GIVE_ITSELF:
            return stays_in_sight(module, ancestors(module, method)[0])
        case ir.WithItem(target=None) | ir.Attribute() | ir.Call() | ir.Expression():
            return True
        case ir.Function(decorators=decorators):
            return node in decorators
    return False
