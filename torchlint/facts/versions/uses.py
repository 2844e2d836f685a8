"""Every place where a file names a part of torch's API. Found once, and read by each rule."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance, Passed
from torchlint.domain.tensors import Tensor, presumed
from torchlint.facts.trace import Trace, once
from torchlint.facts.versions.guards import is_guarded
from torchlint.facts.versions.receivers import class_called, is_certain
from torchlint.libraries.pytorch.target import Version
from torchlint.libraries.pytorch.versions.curated import RAISING_STUBS
from torchlint.libraries.pytorch.versions.status import (
    Standing,
    Status,
    status_of,
    status_of_call,
    status_of_method,
)
from torchlint.libraries.pytorch.versions.table import newest
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import Imported, names_in, root_name

_PACKAGES = ("torch.", "torchvision.", "functorch.")
_PUBLIC_NAMES = {"torch.optim.lr_scheduler._LRScheduler": "torch.optim.lr_scheduler.LRScheduler"}


@dataclass(slots=True, eq=False)
class Use:
    trace: Trace
    version: Version
    name: str  # dotted; a method's starts with its class, as in `torch.Tensor.view`
    node: ir.Node  # the chain of names, or the alias in an import
    call: ir.Call | None = None
    receiver: ir.Node | None = None  # of a method
    imported: Imported | None = None

    @property
    def module(self) -> ir.Module:
        return self.trace.module

    def is_certain(self) -> bool:
        """Whether it is this part of torch for every caller. Another's method may share a name."""
        return not (self.receiver and self.call) or is_certain(self.trace, self.call)

    def is_guarded(self, word: str | None = None) -> bool:
        """Whether the file expects that this name, or the keyword `word`, may be missing."""
        word = word or self.name.rpartition(".")[2]
        places = [self.node, *(each.alias for each in self.imports() if self.name == each.dotted)]
        return any(is_guarded(self.module, place, word) for place in places)

    def is_guarded_by_test(self) -> bool:
        """For what does not raise, so that a `try` says nothing about it."""
        return is_guarded(self.module, self.node, by_try=False)

    def is_assigned(self) -> bool:
        """Whether an assignment binds the first name of the chain."""
        return any(isinstance(each, ir.Node) for each in self._bindings())

    def imports(self) -> list[Imported]:
        """The imports that bind the first name of the chain."""
        return [each for each in self._bindings() if isinstance(each, Imported)]

    def _bindings(self) -> list[Imported | ir.Node | None]:
        if not (root := root_name(self.node)) or self.receiver:
            return []
        owner = names_in(self.module).scope_at(root).owner(root.name)
        return owner.bindings[root.name] if owner else []


class Survey:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.module = trace.module
        self.version = trace.torch_version or newest()
        self.names = names_in(trace.module)
        self.uses = [*self._imports(), *self._references(), *self._methods()]
        self.calls: dict[str, list[Use]] = {}
        self.subclasses = list(self._subclasses())
        for use in (*self.uses, *self._base_constructors()):
            if use.call:
                self.calls.setdefault(use.name, []).append(use)

    def calls_of(self, *names: str) -> list[Use]:
        return [use for name in names for use in self.calls.get(name, ())]

    def inputs_of(self, call: ir.Call) -> list[tuple[Event, Tensor | None]]:
        """Each run of a call, or of the layer that it makes, with what is known of its input."""
        found = []
        for event in self._runs.get(call, ()):
            values = [each.value for each in event.passed.positional] if event.passed else []
            if inputs := [each for each in values if not isinstance(each, Instance)]:
                found.append((event, presumed(inputs[0])))
        return found

    def unpacked_keywords(self, call: ir.Call) -> dict[str, Passed]:
        """The keywords that a `**` is known to hand to a call, on some run of it."""
        return {
            keyword: passed
            for event in self._runs.get(call, ())
            if event.node is call
            and event.passed
            and not event.passed.open
            and not event.speculative
            for keyword, passed in event.passed.keywords.items()
            if not call.keyword(keyword)
        }

    @cached_property
    def _runs(self) -> dict[ir.Node, list[Event]]:
        runs = defaultdict(list)
        for event in self.trace.events:
            runs[event.layer.node if event.layer else event.node].append(event)
        return runs

    def with_standing(self, *standings: Standing) -> Iterator[tuple[Use, Status]]:
        for use, status in self._statuses:
            if status.standing in standings and not self._is_excused(use, status):
                yield use, status

    def first_failures(self) -> list[list[tuple[Use, Status]]]:
        """Each use of a removed name that raises, then those which no run gets to because of it."""
        removed = list(self.with_standing(Standing.REMOVED))
        groups = {
            (use.imported, status.name): [(use, status)]
            for use, status in removed
            if use.imported and status.name not in RAISING_STUBS
        }
        alone = []
        for use, status in removed:
            imports = [use.imported] if use.imported else use.imports()
            group = groups.get((imports[0], status.name)) if len(imports) == 1 else None
            if group is None:
                alone.append([(use, status)])
            elif not use.imported:
                group.append((use, status))
        return [*groups.values(), *alone]

    @cached_property
    def _statuses(self) -> list[tuple[Use, Status]]:
        found = ((use, self._status(use)) for use in self.uses)
        return [(use, status) for use, status in found if status]

    def _status(self, use: Use) -> Status | None:
        if use.receiver:
            return status_of_method(use.name, self.version)
        if use.call:
            return status_of_call(use.name, self.version)
        if use.imported:
            statement = use.imported.statement
            path = statement.module if isinstance(statement, ir.ImportFrom) else use.name
            whole = status_of(use.name, self.version, as_module=path == use.name)
            if whole and (whole.successor or not whole.is_module):
                return whole
            return status_of(path, self.version, as_module=True) or whole
        return status_of(use.name, self.version)

    def _is_excused(self, use: Use, status: Status) -> bool:
        if status.name in self.names.patched or use.is_guarded(status.name.rpartition(".")[2]):
            return True
        if status.standing is Standing.DEPRECATED and not use.call and self._probes_for(status):
            return True  # the fallback for older releases
        if isinstance(use.node, ir.Name) and use.is_assigned():
            return True  # `activation = F.tanh` has the finding, and is the place to change
        if status.is_module or status.standing in (Standing.UNKNOWN, Standing.TOO_NEW):
            # The import is what fails, and it has a finding of its own.
            return any(f"{each.dotted}.".startswith(f"{status.name}.") for each in use.imports())
        return False

    def _probes_for(self, status: Status) -> bool:
        """Whether the file takes the successor where a test finds it."""
        return any(use.name == status.successor and use.is_guarded() for use in self.uses)

    def _imports(self) -> Iterator[Use]:
        for each in self.names.imports:
            name = each.alias.name if isinstance(each.statement, ir.Import) else each.dotted
            if name.startswith(_PACKAGES):
                name = name.removesuffix(".*")
                yield Use(self.trace, self.version, name, each.alias, imported=each)

    def _references(self) -> Iterator[Use]:
        for node, dotted, call in self.names.references:
            if dotted.startswith(_PACKAGES):
                yield Use(self.trace, self.version, dotted, node, call)

    def _subclasses(self) -> Iterator[tuple[ir.Class, str]]:
        """The classes whose one base is torch's, each with the name of that base."""
        for each in self.names.classes:
            base = self.names.dotted(each.bases[0].value) if len(each.bases) == 1 else None
            if base and base.startswith(_PACKAGES):
                yield each, _PUBLIC_NAMES.get(base, base)

    def _base_constructors(self) -> Iterator[Use]:
        """`super().__init__(...)` takes the arguments of a call of the base."""
        # With a second base, the next constructor may be that one's.
        mixed = {e.text for cls in self.names.classes if len(cls.bases) > 1 for e in cls.bases}
        for owner, base in self.subclasses:
            is_plain = base != "torch.nn.Module" and owner.name not in mixed
            if is_plain and (call := _base_constructor(owner)):
                yield Use(self.trace, self.version, base, call.callee, call)

    def _methods(self) -> Iterator[Use]:
        for callee, call in self.names.calls.items():
            if type(callee) is ir.Attribute and not self.names.called(call):
                owner = class_called(callee, call, self.trace.receivers.get(call, ()))
                if owner:
                    name = f"{owner}.{callee.name}"
                    yield Use(self.trace, self.version, name, callee, call, callee.value)


def _base_constructor(owner: ir.Class) -> ir.Call | None:
    methods = (each for each in owner.body if isinstance(each, ir.Function))
    for statement in next((each.body for each in methods if each.name == "__init__"), ()):
        match statement:
            case ir.Expression(
                value=ir.Call(
                    callee=ir.Attribute(name="__init__", value=ir.Call() as proxy)
                ) as call
            ) if proxy.callee.text == "super":
                is_own = not proxy.arguments or proxy.arguments[0].text == owner.name
                return call if is_own else None
    return None


@once
def survey(trace: Trace) -> Survey:
    return Survey(trace)


def is_instance_called(trace: Trace, instance: ir.Call) -> bool:
    """At once, or by the name that it is assigned to."""
    calls = survey(trace).names.calls
    match ancestors(trace.module, instance)[0]:
        case ir.Assign(targets=[target]):
            is_called = any(callee.text == target.text for callee in calls)
            return is_called and f"{target.text}." not in trace.module.source.text
    return instance in calls
