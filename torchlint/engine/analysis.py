"""Run the model and the rules on one parsed file."""

from collections.abc import Callable, Collection

from torchlint.domain.assumptions import TRUSTED, Assumption
from torchlint.domain.objects import Class
from torchlint.domain.values import Value
from torchlint.engine.settings import Launch, Settings
from torchlint.facts.describe import describe
from torchlint.facts.premises import doubt_later_faults, doubt_sorted_values
from torchlint.facts.trace import Trace
from torchlint.interp.entries import interpret
from torchlint.interp.state import Run
from torchlint.libraries.pytorch.data import LAST_BATCHES
from torchlint.libraries.summaries import is_summary
from torchlint.libraries.tables import library
from torchlint.project.loader import Project
from torchlint.syntax import ir


def project_for(launch: Launch, settings: Settings) -> Project:
    return Project(
        settings.roots,
        arguments=launch.arguments,
        set_defaults=launch.set_defaults,
        packages=settings.packages,
        cache=settings.cache,
    )


def trace_of(
    module: ir.Module,
    project: Project,
    torch_version: tuple[int, int] | None = None,
    observer: Callable[[ir.Node, Value], None] | None = None,
    trusted: Collection[Assumption] = TRUSTED,
    switches: Collection[str] = (),
    exact: Callable[[Run], None] | None = None,
) -> Trace:
    run = interpret(module, project, library(), observer, trusted, switches, exact)
    store = run.store

    def on_last_batches() -> Trace:
        return trace.adopt(trace_of(module, project, torch_version, None, trusted, [LAST_BATCHES]))

    trace = Trace(
        module,
        torch_version,
        run.events,
        run.regions,
        store.gpu_world,
        run.receivers,
        store.premises,
        {
            source: each
            for source, each in run.files.items()
            if not is_summary(source) and not project.is_installed(source.path)
        },
        run.exhausted,
        [each for each, _ in run.definitions.values() if isinstance(each, Class)],
        run.turns,
        store,
        on_last_batches,
        one_sided=run.one_sided,
        on_release=[run.release],
    )
    doubt_sorted_values(trace)
    doubt_later_faults(trace)
    return trace


def values_in(module: ir.Module, project: Project) -> dict[ir.Node, list[str]]:
    """What each expression and each assigned name was seen to be."""
    seen: dict[ir.Node, list[str]] = {}
    trace_of(module, project, None, lambda n, value: seen.setdefault(n, []).append(describe(value)))
    return {
        node: list(dict.fromkeys(texts))
        for node, texts in seen.items()
        if node.source is module.source
    }
