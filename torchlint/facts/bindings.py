"""Where the text of a file gives a variable or an attribute its value, and where it reads it."""

from collections import defaultdict
from functools import lru_cache

from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in
from torchlint.syntax.names import names_in

_HAVE_TARGETS = (ir.AugmentedAssign, ir.For, ir.Clause, ir.WithItem, ir.Walrus, ir.Handler)


@lru_cache(maxsize=256)
def stores_in(code: ir.Node) -> tuple[ir.Node, ...]:
    """The names, attributes and subscripts that some code assigns to."""
    found: list[ir.Node] = []
    for each in ir.walk(code):
        if isinstance(each, ir.Assign):
            found += (part for target in each.targets for part in _parts(target))
        elif isinstance(each, _HAVE_TARGETS) and each.target:
            found += _parts(each.target)
    return tuple(found)


def _parts(target: ir.Node) -> list[ir.Node]:
    if isinstance(target, (ir.Display, ir.Starred)):
        return [part for each in target.children() for part in _parts(each)]
    return [target]


def binds(code: ir.Node, *names: str) -> bool:
    return any(each.text in names for each in stores_in(code))


def binder_of(module: ir.Module, use: ir.Node) -> ir.Node | None:
    """The nearest statement of the same function that may give `use` its value.

    Where that happens under a branch or in a loop, it is the whole branch or loop.
    """
    node, name = use, use.text
    for parent in ancestors(module, use):
        block = block_in(parent, node) or []
        earlier = block[: block.index(node)] if block else []
        if found := next((each for each in reversed(earlier) if binds(each, name)), None):
            return found
        if isinstance(parent, (ir.Function, ir.Class)):
            return None
        repeats = isinstance(parent, (ir.For, ir.While, ir.Comprehension))
        heads = parent.items if isinstance(parent, ir.With) and block else []
        if (repeats and binds(parent, name)) or any(binds(each, name) for each in heads):
            return parent
        node = parent
    return None


def assigned_to(statement: ir.Node, name: str) -> tuple[ir.Node | None, bool]:
    """The expression that an assignment gives a name, and whether it gets only a part of that."""
    if not isinstance(statement, ir.Assign) or not binds(statement, name):
        return None, False
    match statement.targets, statement.value:
        case [ir.Display(items=targets)], ir.Display(items=values) if len(targets) == len(values):
            for target, value in zip(targets, values, strict=True):
                if target.text == name:
                    return value, False
    return statement.value, all(each.text != name for each in statement.targets)


def reads_of(module: ir.Module, target: ir.Node) -> list[ir.Node]:
    """Where the file reads a variable, or an attribute of this name on any object."""
    if not isinstance(target, (ir.Name, ir.Attribute)):
        return []
    owner = names_in(module).scope_at(target).owner(target.name)
    code = owner.node if owner and isinstance(target, ir.Name) else module
    return list(_reads_in(code).get((type(target), target.name), ()))


@lru_cache(maxsize=8)
def _reads_in(code: ir.Node) -> dict[tuple[type, str], list[ir.Node]]:
    found: dict[tuple[type, str], list[ir.Node]] = defaultdict(list)
    stores = set(stores_in(code))
    for each in ir.walk(code):
        if isinstance(each, (ir.Name, ir.Attribute)) and each not in stores:
            found[type(each), each.name].append(each)
    return found


def is_looked_up(module: ir.Module, name: str) -> bool:
    """Whether the file has an attribute of this name, or the name as text, as for `getattr`."""
    return any(
        (isinstance(each, ir.Attribute) and each.name == name)
        or (isinstance(each, ir.Literal) and each.value == name)
        for each in ir.walk(module)
    )


def target_of(module: ir.Module, value: ir.Node) -> ir.Node | None:
    """The one variable or attribute that an expression is assigned to."""
    match ancestors(module, value):
        case [ir.Assign(targets=[ir.Name() | ir.Attribute() as target]) as whole, *_]:
            return target if whole.value is value else None
    return None


def is_local(module: ir.Module, name: ir.Name) -> bool:
    """Whether an assignment beside it would set this same variable, and not make a new one."""
    scope = names_in(module).scope_at(name)
    return scope.node is module or name.name in scope.bindings or name.name in scope.declared
