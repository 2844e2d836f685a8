"""The interpreter as the rows of libraries see it."""

from collections.abc import Collection

from torchlint.domain.events import Event
from torchlint.domain.objects import Arguments, Class, Function, Passed
from torchlint.domain.values import Consumer, Container, Items, Stream, Value
from torchlint.interp import calls, expressions, havoc, names, objects, registries, streams
from torchlint.interp.state import Frame, Run
from torchlint.libraries import summaries
from torchlint.syntax import ir


class RunHost:
    def __init__(self, run: Run) -> None:
        self._run, self.store, self.library = run, run.store, run.library
        self.project, self.script = run.project, run.module.source.path.absolute()

    @property
    def now(self) -> int:
        return len(self._run.events)

    def call(self, callee: Value, arguments: Arguments, node: ir.Node) -> Value:
        return calls.call(self._run, callee, arguments, node)

    def attribute(self, owner: Value, name: str, node: ir.Node) -> Value:
        return objects.attribute(self._run, owner, name, node)

    def set_attribute(self, owner: Value, name: str, value: Value, node: ir.Node) -> None:
        objects.set_attribute(self._run, owner, name, value, node)

    def operate(self, operator: str, left: Value, right: Value, node: ir.Node) -> Value:
        return objects.operate(self._run, operator, Passed(left), Passed(right), node)

    def iterate(self, iterable: Value, node: ir.Node) -> Items:
        return objects.iterate(self._run, iterable, node)

    def method(self, owner: Value, name: str) -> Value | None:
        return objects.method(self._run, owner, name)

    def open(self, iterable: Value, node: ir.Node) -> Items | Stream:
        return objects.open_iterable(self._run, iterable, node)

    def draw(self, stream: Stream, consumer: Consumer) -> bool:
        return streams.draw(self._run, stream, consumer)

    def fill_registry(self, mapping: Container, key: Value) -> None:
        registries.fill(self._run, mapping, key)

    def summary(self, file: str, name: str) -> Value:
        path = summaries.FOLDER / f"{file}.py"
        return names.member(self._run, names.module_at(self._run, path), name)

    def imported(self, dotted: str) -> Value:
        return names.imported(self._run, dotted)

    def loaded_module(self, dotted: str) -> Value | None:
        last = dotted.rpartition(".")[2]
        alike = (
            e
            for path, e in self._run.modules.items()
            if last in path.parts[-2:] or path.stem == last
        )
        return next((e.scope for e in alike if self.project.module_name(e.path) == dotted), None)

    def annotation_of(self, function: Function, parameter: ir.Parameter) -> Value | None:
        written = parameter.annotation
        return expressions.evaluate(Frame(self._run, function.scope), written) if written else None

    def declared_class(self, value: Value) -> Class | None:
        if value not in self._run.declared:
            return None
        scope, annotation = self._run.declared[value]
        meaning = expressions.evaluate(Frame(self._run, scope), annotation)
        return meaning if isinstance(meaning, Class) else None

    def patch(self, name: str) -> None:
        self._run.patched.add(name)

    def is_patched(self, name: str) -> bool:
        return name in self._run.patched

    def havoc(self, values: Collection[Value], event: Event | None = None) -> None:
        havoc.forget(self._run, values, event)
