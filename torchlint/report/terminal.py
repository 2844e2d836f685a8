"""The formats for people: `concise` and `full`."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from torchlint.engine.diagnostic import Diagnostic, Location, Repair
from torchlint.report.text import Palette, place, printable, verdict, width
from torchlint.syntax.encoding import replaced

_PROSE_WIDTH = 100
_CODE_WIDTH = 140


def concise(diagnostics: Sequence[Diagnostic], paint: Palette) -> str:
    return "".join(f"{_one_line(each, paint)}\n" for each in diagnostics)


def _one_line(found: Diagnostic, paint: Palette) -> str:
    confirmed = f" [{verdict(found.confirmation)}]" if found.confirmation else ""
    where = paint("strong", printable(place(found.location)))
    return f"{where}: {paint(found.severity, found.code)} {printable(found.message + confirmed)}"


def full(diagnostics: Sequence[Diagnostic], paint: Palette) -> str:
    """Advice comes first, so that the bugs are what is left on the screen."""
    kinds: dict[tuple[str, str], list[Diagnostic]] = {}
    for each in diagnostics:
        if each.severity == "advice":
            kinds.setdefault((each.code, each.remedy), []).append(each)
    entries = [*kinds.values(), *([each] for each in diagnostics if each.severity != "advice")]
    return "".join(f"{_block(first, others, paint)}\n" for first, *others in entries)


def _block(found: Diagnostic, others: list[Diagnostic], paint: Palette) -> str:
    """One finding in full, and the places of the others of its kind."""
    locations = [found.location, *(step.location for step in found.related)]
    last_line = max(each.line + max(len(each.excerpt) - 1, 0) for each in locations)
    frame = _Frame(paint, len(str(last_line)))
    heading = paint(found.severity, f"{found.severity}[{found.code}]")
    count = f" ({len(others) + 1:,} places)" if others else ""
    lines = [f"{heading}: {paint('strong', printable(found.message))}{count}"]
    lines += frame.span(found.location, found.severity)
    for number, step in enumerate(found.related, 1):
        lines += frame.note(f"step {number}" if len(found.related) > 1 else "because", step.message)
        lines += frame.step(step.location)
    for assumed in found.assumptions:
        lines += frame.note("assuming", assumed.text)
    if found.confirmation:
        lines += frame.note("run", verdict(found.confirmation))
    lines += frame.note("help", found.remedy)
    if found.fix:
        flags = "--fix" if found.fix.safe else "--fix --unsafe-fixes"
        lines += frame.note("fix", f"{found.fix.title} ({flags})")
        lines += frame.preview(found.location, found.fix)
    if others:
        lines += frame.listing("also", [_difference(each, found) for each in others])
    return "".join(f"{line}\n" for line in lines)


def _difference(found: Diagnostic, first: Diagnostic) -> str:
    """A finding's place, and whatever the entry of the first of its kind does not say."""
    text = place(found.location) + (f": {found.message}" if found.message != first.message else "")
    if assumed := [each.text for each in found.assumptions if each not in first.assumptions]:
        text += f" (assuming {'; '.join(assumed)})"
    return text + (f" [{verdict(found.confirmation)}]" if found.confirmation else "")


class _Frame:
    """Draws the lines of one finding beside a gutter of line numbers."""

    def __init__(self, paint: Palette, digits: int) -> None:
        self.paint, self.margin = paint, " " * digits

    def _row(self, label: object, text: str, bar: str = "|") -> str:
        gutter = self.paint("frame", f"{label!s:>{len(self.margin)}} {bar}")
        return f"{gutter} {text}".rstrip()

    def note(self, label: str, text: str) -> Iterator[str]:
        room = _PROSE_WIDTH - len(self._indent(label))
        lines = textwrap.wrap(printable(text), room, break_long_words=False, break_on_hyphens=False)
        return self.listing(label, lines or [""])

    def _indent(self, label: str) -> str:
        return " " * (len(self.margin) + len(label) + 5)

    def listing(self, label: str, lines: list[str]) -> Iterator[str]:
        first, *rest = map(printable, lines)
        yield self._row("", f"{self.paint('strong', label)}: {first}", "=")
        yield from (self._indent(label) + line for line in rest)

    def _arrow(self, at: Location) -> str:
        return f"{self.margin}{self.paint('frame', '-->')} {printable(place(at))}"

    def span(self, at: Location, style: str) -> Iterator[str]:
        yield self._arrow(at)
        if not at.excerpt:
            return
        yield self._row("", "")
        for number, line in enumerate(at.excerpt, at.line):
            start = at.column - 1 if number == at.line else len(line) - len(line.lstrip())
            end = at.end_column - 1 if number == at.end_line else len(line)
            yield from self._marked(number, line, (start, end), "^", style)
        if at.end_line >= at.line + len(at.excerpt):
            yield self._row("", "...")
        yield self._row("", "")

    def step(self, at: Location) -> Iterator[str]:
        yield self._arrow(at)
        for line in at.excerpt[:1]:
            end = at.end_column - 1 if at.line == at.end_line else len(line)
            yield from self._marked(at.line, line, (at.column - 1, end), "-", "frame")

    def _marked(
        self, number: int, line: str, span: tuple[int, int], mark: str, style: str
    ) -> Iterator[str]:
        before, marked, after = _windowed(line, *span)
        yield self._row(number, before + marked + after)
        if line.strip():
            yield self._row(
                "", " " * width(before) + self.paint(style, mark * (width(marked) or 1))
            )

    def preview(self, at: Location, fix: Repair) -> Iterator[str]:
        """The lines of the finding as the fix leaves them, where that is short and simple."""
        last = at.line + len(at.excerpt) - 1
        old = "\n".join(at.excerpt)
        starts = [0, *(match.end() for match in re.finditer("\n", old))]
        replacements = []
        for change in fix.changes:
            span = change.location
            if span.cell != at.cell or span.line < at.line or span.end_line > last:
                if not re.match(r"\s*(import|from) ", change.text):
                    return
            else:
                start = starts[span.line - at.line] + span.column - 1
                replacements.append((start, start + change.end - change.start, change.text))
        for line in replaced(old, sorted(replacements)).split("\n"):
            if line not in at.excerpt and line.strip() and len(line) <= _CODE_WIDTH:
                yield self._row("", self.paint("added", _shown(line)), "+")


def _shown(code: str) -> str:
    return printable(code.replace("\t", "    "))


def _windowed(line: str, start: int, end: int) -> tuple[str, str, str]:
    """What stands before, in and after a span. A very long line is cut around it."""
    before, marked, after = line[:start], line[start:end], line[end:]
    if len(line) > _CODE_WIDTH:
        side = _CODE_WIDTH // 4
        before = before if len(before) <= side else "..." + before[-side:]
        if len(marked) > 2 * side:
            marked, after = marked[: 2 * side], "..."
        after = after if len(after) <= side else after[:side] + "..."
    return _shown(before), _shown(marked), _shown(after)
