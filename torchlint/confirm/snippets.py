"""Build the programs that may show a finding: the user's own code, and how to start it."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from torchlint.confirm.child.plan import STEP, Fact, Place, Question, Snippet, Sought
from torchlint.confirm.facts import choices_under, fact_of
from torchlint.confirm.routes import Route
from torchlint.confirm.subjects import Subject
from torchlint.domain.events import ASSIGN
from torchlint.domain.values import Reason, as_text
from torchlint.fixes.edit import Edit
from torchlint.project.loader import Project
from torchlint.syntax import ir
from torchlint.syntax.encoding import replaced
from torchlint.syntax.source import Source


class Texts:
    """The user's files after some edits, and where their places have moved to."""

    def __init__(self, edits: Sequence[Edit] = ()) -> None:
        self._edits = sorted(edits, key=lambda each: (each.start, each.end))
        self._sources: dict[Source, Source] = {}

    def edited(self, source: Source) -> Source:
        if source not in self._sources:
            changes = [(each.start, each.end, each.text) for each in self._of(source)]
            text, code = replaced(source.text, changes), replaced(source.code, changes)
            self._sources[source] = Source(source.path.absolute(), text, code)
        return self._sources[source]

    def _of(self, source: Source) -> list[Edit]:
        return [each for each in self._edits if each.source.path == source.path]

    def span(self, node: ir.Node) -> list[int]:
        """A node that an edit cuts into becomes the text that the edit puts there."""
        start, end = self._moved(node) or self._shifted(node)
        source = self.edited(node.source)
        covered = source.text[start:end]
        start += len(covered) - len(covered.lstrip())
        end = start + len(covered.strip())
        return [*_position(source, start), *_position(source, end)]

    def _moved(self, node: ir.Node) -> tuple[int, int] | None:
        """Where a node is, if one edit takes it out and another puts it, or its callee, back."""
        edits = self._of(node.source)
        if any(each.start <= node.start and node.end <= each.end for each in edits):
            for text in (node.text, *([node.callee.text] if isinstance(node, ir.Call) else ())):
                shift = 0
                for edit in edits:
                    if (found := edit.text.find(text)) >= 0:
                        return (start := edit.start + shift + found), start + len(text)
                    shift += len(edit.text) - (edit.end - edit.start)
        return None

    def _shifted(self, node: ir.Node) -> tuple[int, int]:
        start, end = node.start, node.end
        for edit in self._of(node.source):
            growth = len(edit.text) - (edit.end - edit.start)
            if edit.end <= node.start:
                start, end = start + growth, end + growth
            elif edit.start < node.end:
                start -= max(node.start - edit.start, 0)
                end += growth + max(edit.end - node.end, 0)
        return start, end

    def line(self, node: ir.Node) -> int:
        return self.span(node)[0] if self._edits else node.line


def _position(source: Source, offset: int) -> tuple[int, int]:
    line, column = source.position(offset)
    return line, len(source.code[offset - column + 1 : offset].encode("utf-8", "replace"))


def question(subject: Subject, number: int, texts: Texts, name: Callable[[Path], str]) -> Question:
    def place(node: ir.Node, role: str) -> Place:
        return Place(file=name(node.source.path.absolute()), span=texts.span(node), role=role)

    symptoms = [
        Sought(probe=each.probe, options=list(each.options), about=list(each.about))
        for each in subject.symptom.alternatives
    ]
    return Question(
        number=number,
        message=subject.diagnostic.message,
        places=[place(*each) for each in subject.places],
        way=[place(each, STEP) for each in subject.way],
        symptoms=symptoms,
    )


def snippet(subject: Subject, route: Route, edits: Sequence[Edit] = ()) -> Snippet:
    """It holds the files on the way to the line, whole. The child fetches the others."""
    texts = Texts(edits)
    leads = [node for node, _ in subject.places]
    if route.event:
        leads += [each.node for each in route.event.region.outward() if each.parent]
    elif not route.entry:
        leads.append(route.trace.module.body[-1])
    held = [route.source, *(each.source for each in (*leads, *subject.way))]
    held += [each.source for each in edits]
    sources = {each.path.absolute(): each for each in held}
    main = route.source.path.absolute()
    roots = list(dict.fromkeys([main.parent, *_roots(main, [*sources], subject.project)]))
    origin = Path(os.path.commonpath([*roots, *(path.parent for path in sources)]))

    def name(path: Path) -> str:
        relative = os.path.relpath(path, origin)
        return relative if path.suffix == ".py" else f"{relative}.py"

    files = {name(path): texts.edited(source).code for path, source in sources.items()}
    if "SyntaxError" in "".join(subject.symptom.options):  # unmasked, as Python would get it
        files[name(main)] = texts.edited(route.source).text
    lines: dict[str, list[int]] = {}
    for node in leads:
        lines.setdefault(name(node.source.path.absolute()), []).append(texts.line(node))
    guard = {**route.trace.gpu_world} if subject.needs_gpu else {}
    guard |= route.event.guard if route.event else {}
    starts = [*roots[1:], *(each for each in main.parents[1:] if each.is_relative_to(Path.cwd()))]
    return Snippet(
        questions=[question(subject, 0, texts, name)],
        device="cpu",
        simulate=subject.needs_gpu,
        files=files,
        roots=[os.path.relpath(each, origin) for each in roots],
        origin=str(origin),
        starts=[str(each) for each in dict.fromkeys(starts)],
        main=name(main),
        arguments=list(subject.project.arguments) if route.trace is subject.trace else [],
        entry=route.entry,
        facts=_facts(route, texts, name),
        options=choices_under(guard, Reason.OPTION),
        leads=lines,
        has_launcher=True,
        seconds=0,
        megabytes=0,
    )


def _roots(main: Path, held: list[Path], project: Project) -> Iterator[Path]:
    """The folders from which the project's files that the analysis read can be imported."""
    read = [path for path, digest in project.consulted.items() if digest and path.suffix == ".py"]
    for path in dict.fromkeys([*held, *read]):
        for each in (path, *path.parents[:-1]):
            found = project.locate(each.stem if each is path else each.name, main)
            if found in (each, each / "__init__.py"):
                yield each.parent
                if not (each.parent / "__init__.py").exists():
                    break
    yield from project.roots


def _facts(
    route: Route, texts: Texts, name: Callable[[Path], str]
) -> dict[str, dict[str, dict[str, Fact]]]:
    """The tensors and numbers that the model saw assigned, by file, line and name."""
    found: dict[str, dict[str, dict[str, Fact]]] = {}
    entry, seen = route.event.region.entry if route.event else None, set()
    assignments = route.trace.find(ASSIGN)
    for event in sorted(assignments, key=lambda each: not (entry and entry.holds(each))):
        if event.node in seen:
            continue
        seen.add(event.node)
        fact = fact_of(event["value"])
        if fact.get("kind") not in (None, "constant"):
            by_line = found.setdefault(name(event.node.source.path.absolute()), {})
            by_name = by_line.setdefault(str(texts.line(event.node)), {})
            by_name[as_text(event["name"]) or ""] = fact
    return found
