"""From the command line to jobs, and from their outcomes to an exit status."""

import gc
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from torchlint.cli import presenting
from torchlint.cli.arguments import confirms, parse_arguments, reads_stdin
from torchlint.cli.progress import Progress
from torchlint.engine import cache
from torchlint.engine.baseline import DEFAULT_NAME
from torchlint.engine.config import FILE_NAMES
from torchlint.engine.diagnostic import ANALYSIS_FAILED, NOT_CHECKED, SEVERITIES, Diagnostic
from torchlint.engine.discovery import Discovery
from torchlint.engine.importers import settle_imports
from torchlint.engine.outcome import Action, Job, Outcome
from torchlint.engine.patterns import Pattern
from torchlint.engine.run import run_jobs
from torchlint.engine.runtime import collect_by_hand
from torchlint.engine.settings import Selection, UsageError
from torchlint.engine.workspace import SUFFIXES, Workspace, absolute
from torchlint.report.text import Palette, printable, shown_path
from torchlint.syntax.reading import read_stream
from torchlint.syntax.source import SourceError

CLEAN, FINDINGS, FAILURE, INTERRUPTED = 0, 1, 2, 130


def run() -> NoReturn:
    """The program: `main`, in a process that is its own to tune."""
    collect_by_hand()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            status = main()
        finally:  # `--help` and `--version` leave by `SystemExit`
            with presenting.until_closed():
                sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except OSError as error:
        presenting.complain(str(error))
        presenting.discard(sys.stdout)
        status = FAILURE
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        presenting.complain("this is a bug in torchlint; please report it")
        status = FAILURE
    gc.freeze()  # spares the last collection
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    options = parse_arguments(argv)
    try:
        if options.explain is not None or options.list_rules:
            return _show_manual(options)
        return _check(options)
    except UsageError as error:
        presenting.complain(str(error))
        return FAILURE


def _show_manual(options: Namespace) -> int:
    from torchlint.report import manual  # loads the rules

    paint = Palette.of(sys.stdout)
    if options.explain is not None:
        presenting.show(manual.explain(options.explain, paint))
    else:
        presenting.show(manual.list_rules(paint, as_json=options.output_format == "json"))
    return CLEAN


def _show_settings(file: Path, workspace: Workspace, options: Namespace) -> None:
    from torchlint.cli import settings  # loads the rules

    presenting.show(settings.described(file, workspace, options))


def _check(options: Namespace) -> int:
    workspace = _workspace(options)
    if not options.no_cache:
        workspace.cache = options.cache_dir or cache.default_folder(workspace)
    discovery = Discovery(workspace, options.force_exclude, not options.no_respect_gitignore)
    files = _files(options, discovery)
    for error in discovery.errors:
        presenting.complain(error)
    for warning in dict.fromkeys(discovery.warnings):
        presenting.complain(warning, "warning")
    if options.show_files or options.show_settings:
        if options.show_files:
            presenting.show("".join(f"{printable(shown_path(file))}\n" for file in files))
        elif not discovery.errors:
            _show_settings(files[0] if files else absolute("-"), workspace, options)
        return FAILURE if discovery.errors else CLEAN
    if (report := options.output_file) and _is_input(report, files, workspace):
        raise UsageError(f"{report}: the report would replace an input; name another file")
    data = _standard_input() if reads_stdin(options) else None
    if options.show_values or options.summary:
        from torchlint.cli.inspecting import show_sizes  # loads the model

        return (
            CLEAN
            if show_sizes(files, workspace, options, data) and not discovery.errors
            else FAILURE
        )
    write = data is None and not options.diff
    jobs = [
        Job(file, workspace.settings_for(file), _action(options), write, data) for file in files
    ]
    workspace.forget_programs()
    outcomes = _outcomes(jobs, workspace, options)
    if confirms(options):
        _confirm(jobs, outcomes, options)
    if options.write_baseline:
        presenting.write_baselines(outcomes, workspace)
    else:
        with presenting.until_closed():
            if options.diff:
                presenting.show_diffs(outcomes, options)
            else:
                presenting.show_findings(outcomes, options, data)
    return FAILURE if discovery.errors else _status(outcomes, workspace, options)


def _is_input(report: Path, files: list[Path], workspace: Workspace) -> bool:
    """Whether it holds code, a configuration or a baseline."""
    if not os.path.isfile(report):
        return False
    real = report.resolve()
    if real.suffix.lower() in SUFFIXES or real.name in (*FILE_NAMES, DEFAULT_NAME):
        return True
    read = {*files, workspace.config_file, *map(workspace.baseline_for, files)}
    return str(real) in map(os.path.realpath, filter(None, read))


def _workspace(options: Namespace) -> Workspace:
    select = None if options.select is None else tuple(options.select)
    extra, ignore = tuple(options.extend_select or ()), tuple(options.ignore or ())
    return Workspace(
        config_file=options.config,
        isolated=options.isolated,
        selection=Selection("command line", select, extra, ignore),
        exclude=tuple(Pattern(Path.cwd(), glob) for glob in options.exclude),
        torch_version=options.torch_version,
        respect_noqa=not options.ignore_noqa,
        baseline=options.baseline,
        use_baseline=not (options.no_baseline or options.write_baseline),
        per_file_ignores=tuple(options.per_file_ignores),
        extend_per_file_ignores=tuple(options.extend_per_file_ignores),
        fail_on=options.fail_on,
        shows_unknowns=options.show_unknowns,
        python=options.python,
    )


def _standard_input() -> bytes:
    try:
        return read_stream(sys.stdin.buffer)
    except SourceError as error:
        raise UsageError(f"standard input: {error}") from None


def _files(options: Namespace, discovery: Discovery) -> list[Path]:
    if reads_stdin(options):
        file = absolute(options.stdin_filename or "-")
        return [] if discovery.is_forced_out(file) else [file]
    if options.check_is_path:
        presenting.complain("`check` exists here, so it is taken for a path", "warning")
    files = discovery.files(options.paths or [Path()])
    if not (files or discovery.errors or options.force_exclude):
        presenting.complain("no Python files or notebooks were found", "warning")
    return files


def _action(options: Namespace) -> Action:
    if options.add_noqa:
        return Action.ADD_NOQA
    if options.fix or options.diff:
        return Action.FIX_UNSAFE if options.unsafe_fixes else Action.FIX
    return Action.CHECK


def _outcomes(jobs: list[Job], workspace: Workspace, options: Namespace) -> list[Outcome]:
    if not jobs:
        from torchlint.engine.selection import validate

        validate(workspace.settings_for(absolute("-")))
        return []
    store = cache.Cache(workspace.cache) if workspace.cache and not reads_stdin(options) else None
    progress = Progress(sys.stderr, wanted=not options.quiet)
    try:
        outcomes = run_jobs(jobs, store, options.jobs, progress.update, confirms(options))
    finally:
        progress.clear()
    settle_imports(outcomes, workspace)
    for notice in dict.fromkeys(notice for outcome in outcomes for notice in outcome.notices):
        presenting.complain(str(notice), "warning")
    for outcome in outcomes:
        for reason in outcome.errors:
            presenting.complain(f"{shown_path(outcome.path)} was left as it is: {reason}")
    return outcomes


def _confirm(jobs: list[Job], outcomes: list[Outcome], options: Namespace) -> None:
    from torchlint.confirm.confirming import Request, confirm

    progress = Progress(sys.stderr, wanted=not options.quiet, unit="findings run")
    request = Request(
        command=options.confirm_with,
        python=options.python,
        device=options.device or "auto",
        keep=options.keep_snippets,
        seconds=options.confirm_timeout,
        megabytes=options.confirm_memory,
        on_progress=progress.update,
    )
    try:
        confirm(jobs, outcomes, request)
    finally:
        progress.clear()


def _status(outcomes: list[Outcome], workspace: Workspace, options: Namespace) -> int:
    codes = {each.code for outcome in outcomes for each in outcome.diagnostics}
    if ANALYSIS_FAILED in codes or any(outcome.errors for outcome in outcomes):
        return FAILURE
    if options.exit_zero or options.write_baseline:
        return CLEAN
    changed = any(outcome.changed for outcome in outcomes)
    if options.diff:
        return FINDINGS if changed or codes.intersection(NOT_CHECKED) else CLEAN
    fails = not options.fix_only and any(
        _fails(found, workspace.fail_on_for(outcome.path), options.fail_on_confirmed)
        for outcome in outcomes
        for found in outcome.diagnostics
    )
    return FINDINGS if fails or (changed and options.exit_non_zero_on_fix) else CLEAN


def _fails(found: Diagnostic, least: str, only_confirmed: bool) -> bool:
    is_severe = SEVERITIES.index(found.severity) <= SEVERITIES.index(least)
    return found.code in NOT_CHECKED or (is_severe and (found.is_confirmed or not only_confirmed))
