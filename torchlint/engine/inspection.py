"""What the model knows of a file's tensors and models, for the command and for editors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from torchlint.domain.shapes import Shape
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Arguments, Cell
from torchlint.engine.analysis import trace_of
from torchlint.engine.runtime import with_room
from torchlint.engine.settings import Launch, Settings
from torchlint.facts.sizes.models import Model, built_in, models_in
from torchlint.facts.sizes.values import Shown, values_in
from torchlint.interp.state import Run
from torchlint.libraries.pytorch.nn.module import MODULE_CALL, parameters
from torchlint.project.loader import Project, parsed
from torchlint.syntax import ir
from torchlint.syntax.source import Source

Input = tuple[tuple[int, ...], str]  # a shape and a dtype


@dataclass
class Inspection:
    values: list[Shown] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    exhausted: set[str] = field(default_factory=set)


def inspect(source: Source, settings: Settings, inputs: Sequence[Input] = ()) -> Inspection:
    """The file's own runs, and those that reach it. Raises `SourceError`.

    `inputs` are given to each model of the file that its script builds and never calls.
    """
    return with_room(lambda: _inspected(parsed(source), settings, inputs))


def _inspected(module: ir.Module, settings: Settings, inputs: Sequence[Input]) -> Inspection:
    path, found = module.source.path, Inspection()
    for launch in sorted(
        settings.launches or (Launch(path),), key=lambda each: each.script != path
    ):
        project = Project(settings.roots, arguments=launch.arguments, packages=settings.packages)
        project.unsaved, is_own = {path: module}, launch.script == path
        if script := project.load(launch.script):
            trace = trace_of(
                script, project, exact=partial(_call_idle_models, inputs if is_own else ())
            )
            found.values += (
                e for e in values_in(trace) if is_own or e.target.source is module.source
            )
            found.models += models_in(trace) if is_own else ()
            found.exhausted.update(trace.exhausted)
    found.values = distinct(found.values)
    return found


def distinct(values: Iterable[Shown]) -> list[Shown]:
    """Each value of each place once. What a real run shows there replaces what was invented."""
    by_place: dict[tuple[Path, int], dict[object, Shown]] = {}
    for each in sorted(values, key=lambda each: each.is_invented):
        here = by_place.setdefault((each.target.source.path, each.target.start), {})
        if not here or next(iter(here.values())).is_invented is each.is_invented:
            here.setdefault((each.shape, each.dtype, each.device), each)
    return [each for place in sorted(by_place) for each in by_place[place].values()]


def _call_idle_models(inputs: Sequence[Input], run: Run) -> None:
    called = {each.receiver for each in run.events if each.op == MODULE_CALL and each.grad_enabled}
    for model, naming in built_in(run.events).items() if inputs else ():
        if model not in called:
            place, store = parameters(model)[0].device, run.store
            given = (
                Tensor(
                    store.new(Cell()),
                    Shape(sizes),
                    dtype,
                    place,
                    requires_grad=False,
                    is_leaf=True,
                    order=(),
                )
                for sizes, dtype in inputs
            )
            run.step_limit = run.steps + run.budget.script_steps
            run.host.call(model, Arguments.of(*given), naming.node)
