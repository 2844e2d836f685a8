"""What the model knows of a file's tensors and models, for the command and for editors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from torchlint.domain.objects import Arguments
from torchlint.domain.shapes import Shape
from torchlint.domain.tensors import Tensor
from torchlint.domain.values import Cell
from torchlint.engine.analysis import project_for, trace_of
from torchlint.engine.runtime import with_room
from torchlint.engine.settings import Launch, Settings
from torchlint.facts.sizes.expressions import Observer
from torchlint.facts.sizes.models import Model, built_in, models_in
from torchlint.facts.sizes.values import Shown, values_in
from torchlint.facts.trace import forget_events
from torchlint.interp.state import Run
from torchlint.libraries.pytorch.nn.module import parameters
from torchlint.project.loader import parsed
from torchlint.syntax import ir
from torchlint.syntax.source import Source

Input = tuple[tuple[int, ...], str]  # a shape and a dtype


@dataclass
class Inspection:
    values: list[Shown] = field(default_factory=list)
    models: list[Model] = field(default_factory=list)
    exhausted: set[str] = field(default_factory=set)
    words: dict[ir.Node, list[str]] = field(default_factory=dict)  # for each expression of the file
    models_at: dict[ir.Node, Model] = field(default_factory=dict)  # those that are a whole model

    def expression_at(self, offset: int) -> ir.Node | None:
        """The smallest."""
        around = (each for each in self.words if each.start <= offset < each.end)
        return min(around, key=lambda each: each.end - each.start, default=None)


def inspect(
    source: Source, settings: Settings, inputs: Sequence[Input] = (), *, observes: bool = False
) -> Inspection:
    """The file's own runs, and those that reach it. Raises `SourceError`.

    `inputs` are given to each model of the file that its script builds.
    """
    return with_room(lambda: _inspected(parsed(source), settings, inputs, observes))


def _inspected(
    module: ir.Module, settings: Settings, inputs: Sequence[Input], observes: bool
) -> Inspection:
    path, found = module.source.path, Inspection()
    launches = settings.launches or (Launch(path),)
    for launch in sorted(launches, key=lambda each: each.script != path):
        project = project_for(launch, settings)
        project.unsaved, is_own = {path: module}, launch.script == path
        script, observer = project.load(launch.script), Observer(module.source)
        if script is None:
            continue
        at_end = partial(_call_models, inputs if is_own else ())
        trace = trace_of(script, project, observer=observer if observes else None, exact=at_end)
        found.values += (e for e in values_in(trace) if is_own or e.target.source is module.source)
        models = list(models_in(trace)) if is_own or observes else []
        found.models += models if is_own else ()
        found.exhausted.update(trace.exhausted)
        found.models_at |= {at: each for each in models for at in observer.places_of(each.instance)}
        # What a script gives a file says more than what is invented for it.
        found.words |= {
            at: w for at, w in observer.words(trace).items() if w or at not in found.words
        }
    forget_events()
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


def _call_models(inputs: Sequence[Input], run: Run) -> None:
    for model, naming in built_in(run.events).items() if inputs else ():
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
