"""Variables and imports. An imported file runs when a name from it is first used."""

import builtins
import re
import sys
from collections.abc import Callable
from pathlib import Path

from torchlint.domain.assumptions import DOUBTED, Assumption
from torchlint.domain.events import ASSIGN
from torchlint.domain.join import any_of, replacement
from torchlint.domain.objects import Instance, Scope
from torchlint.domain.values import MISSING, NONE, Api, Const, Reason, Symbol, Value, kind_of
from torchlint.interp import statements
from torchlint.interp.state import CHARACTERS_OF_ONE_IMPORT, Frame, Run
from torchlint.libraries import summaries
from torchlint.project.locating import Added
from torchlint.syntax import ir

_BUILTINS = frozenset(dir(builtins))


class Deferred(Value):
    """An import, or a definition in an imported file, that nobody has needed yet."""

    __slots__ = ("_compute", "_value")

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute
        self._value: Value = MISSING

    def peek(self) -> Value:
        return self._value

    def force(self) -> Value:
        compute, self._compute = self._compute, None
        if compute:
            self._value = compute()
        return self._value  # still MISSING when it is asked for in a cycle


class ProjectModule(Value):
    """A file or a namespace folder of the project."""

    __slots__ = ("path", "scope")

    def __init__(self, path: Path) -> None:
        self.path = path
        self.scope: Scope | None = None


def lookup(frame: Frame, node: ir.Name) -> Value:
    name, run, scope = node.name, frame.run, frame.scope
    while True:
        value = scope.slots.get(name)
        if value is not None:
            if type(value) is Deferred:
                value = value.force()
            if value is not MISSING:
                return run.store.view(value)
        if scope.parent is None:
            break
        scope = scope.parent
    value = _from_stars(run, scope, name, set()) if scope.stars else None
    if value is None and name in _BUILTINS:
        return run.library.resolve(name)
    if value is None:
        value = _in_a_fragment(run, scope, node) or Symbol(Reason.UNBOUND, name=name)
    scope.slots[name] = value
    return run.store.view(value)


def _in_a_fragment(run: Run, scope: Scope, node: ir.Name) -> Value | None:
    usual = run.library.fragment_names.get(node.name)
    if not usual or not run.library.guesses_in(scope.module):
        return None
    value = usual(run.host, node)
    if isinstance(value, Symbol):
        value.assumes = run.premise(Assumption.ROLE_BY_USE, node.name)
    return None if value.assumes & DOUBTED else value


def forced(value: Value) -> Value:
    return value.force() if type(value) is Deferred else value


def known(value: Value) -> Value:
    """What it stands for, if that takes no import."""
    return value.peek() if type(value) is Deferred else value


def _either(first: Value, second: Value) -> Deferred:
    return Deferred(lambda: any_of((forced(first), forced(second))))


def bind(frame: Frame, name: str, value: Value, node: ir.Node | None = None) -> None:
    """Assign to a variable. With the target's `node`, it is recorded."""
    run, scope = frame.run, frame.scope.declared.get(name, frame.scope)
    previous = scope.slots.get(name, MISSING)
    if type(value) is Deferred and (previous is MISSING or run.store.guard):
        # Joining paths needs real values, and that would load every optional import.
        if previous is MISSING:
            scope.slots[name] = value
        elif not run.is_guessing:  # an import in a handler is the same thing from elsewhere
            scope.slots[name] = _either(previous, value)
        return
    if run.store.guard and type(previous) is Deferred:
        previous = scope.slots[name] = previous.force()
    if node is not None:
        record_assignment(run, scope, name, value, previous, node)
    run.store.write(scope, name, value)


def record_assignment(
    run: Run, owner: Value, name: str, value: Value, previous: Value, node: ir.Node
) -> None:
    args = {"owner": owner, "name": Const(name), "value": value, "previous": previous}
    run.record(ASSIGN, node, args)
    if run.observer:
        run.observer(node, value)


def loosen_globals(frame: Frame, statement: ir.Node) -> None:
    """After `exec` or `globals()`, the constants of a script are only defaults.

    Those that the statement spells out, in a string or as a keyword, are not even that.
    """
    scope, store = frame.scope, frame.run.store
    if scope.parent is not None:
        return
    texts = (
        each.keyword if isinstance(each, ir.Argument) else each.value
        for each in ir.walk(statement)
        if isinstance(each, (ir.Argument, ir.Literal))
    )
    spelt = {word for each in texts if isinstance(each, str) for word in re.findall(r"\w+", each)}
    for name, value in list(scope.slots.items()):
        if name in spelt and not isinstance(value, (Deferred, Api)):
            store.write(scope, name, replacement(value, name))
        elif isinstance(value, Const) and not name.startswith("__"):
            option = Symbol(Reason.OPTION, name=name, default=value)
            store.make_option(option)
            option.kind = None if value == NONE else kind_of(value)
            store.write(scope, name, option)


def declare(frame: Frame, node: ir.Declare) -> bool:
    for name in node.names:
        scope = frame.scope.parent or frame.scope
        while scope.parent and (node.keyword == "global" or name not in scope.slots):
            scope = scope.parent
        frame.scope.declared[name] = scope
    return True


def import_modules(frame: Frame, node: ir.Import) -> bool:
    for alias in node.aliases:
        dotted = alias.name if alias.rename else alias.name.partition(".")[0]
        bind(frame, alias.rename or dotted, _deferred_import(frame, dotted, 0))
        if alias.name.rpartition(".")[2] not in frame.scope.module.mentions:
            _run_if_it_adds_paths(frame, alias.name)
    return True


def _run_if_it_adds_paths(frame: Frame, dotted: str) -> None:
    """A file that is imported and never used may be there to extend `sys.path`."""
    run, parts = frame.run, dotted.split(".")
    if parts[0] not in run.library.packages and parts[0] not in sys.stdlib_module_names:
        for path in list(run.project.along(parts, 0, frame.scope.module.source.path))[-1:]:
            if "sys.path" in run.project.read(path).content:
                scope_of(run, module_at(run, path))


def import_names(frame: Frame, node: ir.ImportFrom) -> bool:
    for alias in node.aliases:
        if alias.name == "*":
            frame.scope.stars.append(_deferred_import(frame, node.module, node.level))
        else:
            imported = _deferred_import(frame, node.module, node.level, alias.name)
            bind(frame, alias.rename or alias.name, imported)
    return True


def is_missing(frame: Frame, statement: ir.Node) -> bool:
    """Whether it imports a package that is neither known nor to be found."""
    if isinstance(statement, ir.Import):
        dotted = statement.aliases[0].name
    elif isinstance(statement, ir.ImportFrom) and not statement.level:
        dotted = statement.module
    else:
        return False
    run, name = frame.run, dotted.partition(".")[0]
    is_installed = run.project.packages is not None and (run.project.packages / name).exists()
    is_known = name in sys.stdlib_module_names or name in run.library.packages
    return not (is_known or is_installed or run.project.locate(name, statement.source.path))


def _deferred_import(frame: Frame, dotted: str, level: int, name: str | None = None) -> Value:
    run, importer = frame.run, frame.scope.module.source.path
    added = run.project.added  # as it is now, whenever the name is first used

    def resolve() -> Value:
        parts = dotted.split(".") if dotted else []
        if level:
            folders = importer.absolute().parents
            folder = folders[min(level, len(folders)) - 1]
            module: Value = module_at(run, run.project.package_file(folder))
        else:
            module = _top_level(run, parts.pop(0), importer, added)
        for part in parts:
            module = _submodule(run, module, part) or _member_of(run, module, part)
        return _member_of(run, module, name) if name else module

    return Deferred(resolve)


def imported(run: Run, dotted: str) -> Value:
    first, *others = dotted.split(".")
    found = _top_level(run, first, run.host.script)
    for part in others:
        if isinstance(found, (ProjectModule, Api)):
            found = _submodule(run, found, part) or _member_of(run, found, part)
        else:
            found = run.host.attribute(found, part, run.module)
    return found


def from_source(run: Run, name: Api) -> Value:
    """What a library's name means in its source, if that is followed. Otherwise the name itself."""
    if name not in run.sources:
        first, *others = name.name.split(".")
        is_followed = (
            bool(others) and first not in sys.stdlib_module_names and run.library.follows(name.name)
        )
        path = run.project.source_of(first, run.host.script) if is_followed else None
        found: Value = module_at(run, path) if path else name
        run.sources[name] = name  # a package may ask for its own name while it loads
        for part in others if path else ():
            if isinstance(found, ProjectModule):
                is_last = part is others[-1]
                found = (
                    member(run, found, part)
                    if is_last
                    else _submodule(run, found, part) or member(run, found, part)
                )
            else:
                found = run.host.attribute(found, part, run.module)
        run.sources[name] = name if isinstance(found, (Symbol, ProjectModule)) else found
    return run.sources[name]


def _top_level(run: Run, name: str, importer: Path, added: Added | None = None) -> Value:
    if run.project.is_installed(importer) or name in run.library.packages:
        homes = (each / "__init__.py" for each in importer.parents if each.name == name)
        home = next(homes, None) if run.library.follows(f"{name}.models") else None
        return module_at(run, home) if home and home.is_file() else run.library.resolve(name)
    is_outside = name in sys.stdlib_module_names
    path = None if is_outside else run.project.locate(name, importer, added)
    return module_at(run, path) if path else run.library.resolve(name)


def module_at(run: Run, path: Path) -> ProjectModule:
    return run.modules.setdefault(path, ProjectModule(path))


def _submodule(run: Run, package: Value, name: str) -> Value | None:
    if not isinstance(package, ProjectModule):
        return None
    path = package.path
    if path.suffix == ".py" and path.name != "__init__.py":
        return None
    found = run.project.locate_below(path.parent if path.suffix == ".py" else path, name)
    return module_at(run, found) if found else None


def _member_of(run: Run, module: Value, name: str) -> Value:
    if isinstance(module, ProjectModule):
        return member(run, module, name)
    if isinstance(module, Api):
        return run.library.resolve(f"{module.name}.{name}")
    return Symbol(Reason.UNBOUND, name=name)


def member(run: Run, module: ProjectModule, name: str) -> Value:
    found = _exported(run, module, name, set()) or _submodule(run, module, name)
    return found or Symbol(Reason.UNBOUND, name=name)


def _exported(run: Run, module: ProjectModule, name: str, seen: set[Value]) -> Value | None:
    scope = scope_of(run, module)
    if scope is None or module in seen:
        return None
    seen.add(module)
    value = forced(scope.slots.get(name, MISSING))
    return _from_stars(run, scope, name, seen) if value is MISSING else value


def _from_stars(run: Run, scope: Scope, name: str, seen: set[Value]) -> Value | None:
    for star in map(forced, reversed(scope.stars)):
        if isinstance(star, ProjectModule):
            if star.scope is None and not run.project.may_define(star.path, name):
                continue
            if found := _exported(run, star, name, seen):
                return found
        elif isinstance(star, Api):
            dotted = f"{star.name}.{name}"
            if run.library.knows(dotted) or dotted in run.library.harmless:  # or a subpackage
                return run.library.resolve(dotted)
    return None


def scope_of(run: Run, module: ProjectModule) -> Scope | None:
    if module.scope is None and module.path.suffix == ".py":
        is_installed = run.project.is_installed(module.path)  # these have a budget of their own
        is_spent = run.imported[is_installed] >= run.budget.imported_characters
        if is_spent and module.path.parent != summaries.FOLDER:
            run.exhausted.setdefault("imported code", run.region.node)
            return None
        parsed = run.project.load(module.path)
        if parsed is not None:
            run.imported[is_installed] += min(parsed.end, CHARACTERS_OF_ONE_IMPORT)
            scope = module.scope = module_scope(run, parsed, module.path.stem)
            at_import_time(run, lambda: Const(statements.block(Frame(run, scope), parsed.body)))
            if run.is_past_script:
                forget_rebound(scope)
    return module.scope


def forget_rebound(scope: Scope | None) -> None:
    """Before an invented caller, any function may have set the globals that it declares.

    A `None` keeps a place that another file fills.
    """
    if scope:
        blanks = [k for k, v in scope.slots.items() if v == NONE and not k.startswith("__")]
        for name in (*scope.module.rebound_globals, *blanks):
            scope.slots[name] = unknown_unless_object(scope.slots.get(name, NONE), name)


def unknown_unless_object(value: Value, name: str) -> Value:
    return value if isinstance(value, Instance) else Symbol(Reason.PARAMETER, name=name)


def module_scope(run: Run, module: ir.Module, name: str) -> Scope:
    scope = run.store.new(Scope(None, module))
    run.files[module.source] = module
    scope.slots.update(__name__=Const(name), __doc__=NONE)
    scope.slots["__file__"] = Const(str(module.source.path.absolute()))
    return scope


def at_import_time(run: Run, action: Callable[[], Value]) -> Value:
    """Run code of an imported file. Its events belong to that file's own check."""
    saved = run.events, run.regions, run.stack, run.steps, run.step_limit, run.splits, run.steady
    run.events, run.regions, run.stack = [], [], []
    run.steps, run.step_limit, run.splits, run.steady = 0, run.import_steps, 0, False
    was_importing, run.is_importing = run.is_importing, True
    with run.store.apart(), run.inside(run.module, None) as region:
        result = action()
    run.is_importing = was_importing
    run.import_steps -= run.steps
    for event in run.events:
        event.index = event.stop = -1  # before everything
    region.stop = 0
    run.events, run.regions, run.stack, run.steps, run.step_limit, run.splits, run.steady = saved
    return result
