"""Deliver the outcomes of a run: as findings, as a diff, or as a baseline.

Standard output holds the product alone. Only the `full` format prints its summary there.
"""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from torchlint.engine.baseline import DEFAULT_NAME, Baseline, read_baseline
from torchlint.engine.diagnostic import NOT_CHECKED, Diagnostic
from torchlint.engine.outcome import Outcome
from torchlint.engine.saving import save
from torchlint.engine.settings import UsageError
from torchlint.engine.workspace import Workspace
from torchlint.report import diff, summary
from torchlint.report.formats import render
from torchlint.report.machine import dumped
from torchlint.report.terminal import concise
from torchlint.report.text import Palette, counted, printable, shown_path


@contextmanager
def until_closed() -> Iterator[None]:
    """Stop printing when the reader has had enough, as `head` does. The exit status stays."""
    try:
        yield
    except BrokenPipeError:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except BrokenPipeError:
                discard(stream)


def discard(stream: TextIO) -> None:
    """Python flushes the stream once more as it exits, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@until_closed()
def show(text: str, stream: TextIO | None = None) -> None:
    print(text, end="", file=stream, flush=True)


def complain(message: str, level: str = "error") -> None:
    label = Palette.of(sys.stderr)(level, level)
    show(f"torchlint: {label}: {printable(shown_path(message))}\n", sys.stderr)


def _diagnostics(outcomes: Sequence[Outcome]) -> list[Diagnostic]:
    found = (each for outcome in outcomes for each in outcome.diagnostics)
    return sorted(found, key=lambda each: each.order)


def show_findings(outcomes: Sequence[Outcome], options: Namespace, stdin: bytes | None) -> None:
    stream = sys.stdout
    if stdin is not None and (options.fix or options.add_noqa):
        rewrites = (outcome.rewrite[1] for outcome in outcomes if outcome.rewrite)
        sys.stdout.buffer.write(next(rewrites, stdin))
        stream = sys.stderr
    if options.output_file:
        write_report(options.output_file, _report(outcomes, options, Palette()))
    else:
        stream.write(_report(outcomes, options, Palette.of(stream)))
        stream.flush()
    if options.fix_only:
        _show_aside([each for each in _diagnostics(outcomes) if each.code in NOT_CHECKED])
    is_full = options.output_format == "full" and not (options.statistics or options.output_file)
    stream = stream if is_full else sys.stderr
    stream.write(summary.unknowns(outcomes))
    if options.quiet or not outcomes:
        return
    if options.add_noqa:
        added = sum(len(outcome.changed) for outcome in outcomes)
        print(f"Added noqa for {counted(added, 'finding')}.", file=stream)
    elif options.fix_only:
        print(summary.fixed(outcomes), file=stream)
    else:
        stream.write(summary.summary(outcomes, Palette.of(stream), by_rule=is_full))


def _report(outcomes: Sequence[Outcome], options: Namespace, paint: Palette) -> str:
    found = _diagnostics(outcomes)
    if not options.statistics:
        return "" if options.fix_only else render(options.output_format, found, paint)
    if options.output_format == "json":
        return dumped(summary.statistics(found))
    return summary.table(found, paint)


def write_report(path: Path, report: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(report, "utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {str(error.strerror).lower()}") from None


def show_diffs(outcomes: Sequence[Outcome], options: Namespace) -> None:
    patches = [diff.patch(each.path, *each.rewrite) for each in outcomes if each.rewrite]
    if sys.stdout.isatty():
        sys.stdout.write(diff.for_terminal(b"".join(patches), Palette.of(sys.stdout)))
    else:
        sys.stdout.buffer.write(b"".join(patches))
    sys.stdout.flush()
    left = _diagnostics(outcomes)
    _show_aside([each for each in left if each.code in NOT_CHECKED])
    if not options.quiet:
        number = counted(sum(len(each.changed) for each in outcomes), "finding")
        verb = "suppress" if options.add_noqa else "fix"
        unsafe = sum(not each.fix.safe for each in left if each.fix)
        more = f", and {unsafe:,} more with --unsafe-fixes" if unsafe else ""
        print(f"Would {verb} {number} in {counted(len(patches), 'file')}{more}.", file=sys.stderr)


def _show_aside(diagnostics: Sequence[Diagnostic]) -> None:
    show(concise(diagnostics, Palette.of(sys.stderr)), sys.stderr)


def write_baselines(outcomes: Sequence[Outcome], workspace: Workspace) -> None:
    """Replace the entries of the files that were checked, and keep those of the others."""
    _show_aside(unchecked := [e for e in _diagnostics(outcomes) if e.code in NOT_CHECKED])
    if unchecked:
        complain("code that cannot be checked is not recorded: mend it, or exclude it", "warning")
    here = Path.cwd()
    common = Path(os.path.commonpath([each.path.parent for each in outcomes] or [here]))
    default = (here if common.is_relative_to(here) else common) / DEFAULT_NAME
    groups: dict[Path, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(workspace.baseline_for(outcome.path) or default, []).append(outcome)
    for path, group in groups.items():
        baseline = read_baseline(path) if path.exists() else Baseline(path)
        number = sum(baseline.record(each.path, each.diagnostics) for each in group)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            save(path, baseline.to_bytes())
        except OSError as error:
            raise UsageError(f"cannot write {path}: {str(error.strerror).lower()}") from None
        name = printable(shown_path(path))
        show(f"Recorded {counted(number, 'finding')} in {name}.\n", sys.stderr)
