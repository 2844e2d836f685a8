"""`--show-settings`: what is in force for one file, and where each setting came from."""

import os
import shlex
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from torchlint.cli import presenting
from torchlint.engine import cache
from torchlint.engine.selection import enabled_codes, validate
from torchlint.engine.settings import Settings
from torchlint.engine.target import target_for
from torchlint.engine.workspace import Workspace
from torchlint.libraries.pytorch.versions.table import label, newest
from torchlint.project import shelf
from torchlint.report.machine import dumped
from torchlint.report.text import printable, shown_path

_FLAG, _DEFAULT = "command line", "default"


class Setting(NamedTuple):
    name: str
    value: str | bool | list[str] | None
    origin: str


def described(file: Path, workspace: Workspace, options: Namespace) -> str:
    rows = list(_settings(file, workspace, options))
    if options.output_format == "json":
        return dumped([row._asdict() for row in rows])
    width = max(len(row.name) for row in rows)
    lines = (f"{name:<{width}}  {_words(value)}  ({origin})" for name, value, origin in rows)
    return "".join(f"{printable(line)}\n" for line in lines)


def _words(value: str | bool | list[str] | None) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return (", ".join(value) if isinstance(value, list) else value) or "none"


def _settings(file: Path, workspace: Workspace, options: Namespace) -> Iterator[Setting]:
    config, settings = workspace.config_for(file.parent), workspace.settings_for(file)
    validate(settings)
    written = shown_path(config.file) if config.file else _DEFAULT

    def origin(key: str, flag: object = None, otherwise: str = _DEFAULT) -> str:
        return _FLAG if flag else written if key in config.keys else otherwise

    def layers(name: str, in_file: list[str], given: list[str] | None) -> list[Setting]:
        rows = [Setting(name, in_file, written), Setting(name, given, _FLAG)]
        return [row for row in rows if row.value] or [Setting(name, [], origin(name))]

    yield Setting("file", shown_path(file), "the first to be checked")
    chosen = _FLAG if options.config or options.isolated else "the nearest"
    yield Setting("configuration", written if config.file else None, chosen)
    own = config.selection
    if (own and own.select is not None) or options.select is not None:
        yield from layers("select", list((own and own.select) or ()), options.select)
    else:
        yield Setting("select", "every rule that is not opt-in", _DEFAULT)
    yield from layers(
        "extend-select", list(own.extend_select if own else ()), options.extend_select
    )
    yield from layers("ignore", list(own.ignore if own else ()), options.ignore)
    pairs: dict[bool, list[str]] = {True: [], False: []}
    for each in workspace.file_ignores(file.parent):
        glob = "!" * each.negated + each.pattern.glob
        pairs[each in config.per_file_ignores] += [f"{glob}:{c}" for c in each.selection.ignore]
    yield from layers("per-file-ignores", pairs[True], pairs[False])
    yield from layers("exclude", [each.glob for each in config.exclude], options.exclude)
    yield Setting("force-exclude", options.force_exclude, origin("", options.force_exclude))
    unheeded = options.no_respect_gitignore
    respected = config.respect_gitignore and not unheeded
    yield Setting("respect-gitignore", respected, origin("respect-gitignore", unheeded))
    yield Setting("src", [shown_path(each) for each in config.src], origin("src"))
    lines = [shlex.join([shown_path(each.script), *each.arguments]) for each in settings.launches]
    yield Setting("runs", lines, origin("runs", otherwise="the scripts that reach the file"))
    yield from _target(file, settings, origin("torch-version", options.torch_version))
    chooser = "VIRTUAL_ENV" if os.environ.get("VIRTUAL_ENV") else "the project's .venv"
    packages = shown_path(settings.packages) if settings.packages else None
    yield Setting("packages", packages, origin("", options.python, chooser))
    baseline = workspace.baseline_for(file) if workspace.use_baseline else None
    flagged = options.baseline or options.no_baseline
    yield Setting(
        "baseline",
        shown_path(baseline) if baseline else None,
        origin("baseline", flagged, "the nearest"),
    )
    yield Setting("fail-on", workspace.fail_on_for(file), origin("fail-on", options.fail_on))
    for name in ("ignore-noqa", "unsafe-fixes"):
        given = getattr(options, name.replace("-", "_"))
        yield Setting(name, given, origin(name, given))
    yield _cache_folder(workspace, options)
    yield Setting("rules", sorted(enabled_codes(settings.selections)), "from the above")


def _target(file: Path, settings: Settings, origin: str) -> Iterator[Setting]:
    target = target_for(file, settings, {})
    for notice in target.notices:
        presenting.complain(str(notice), "warning")
    if not settings.torch_version:
        files = " and ".join(map(shown_path, target.files))
        choice = "installed" if target.is_installed else "the newest known"
        origin = files if target.is_pinned else f"{choice}, within {files}" if files else choice
    yield Setting("torch-version", label(target.version or newest()), origin)
    if target.floor:
        yield Setting("oldest-torch", label(target.floor[0]), shown_path(target.floor[1]))


def _cache_folder(workspace: Workspace, options: Namespace) -> Setting:
    if options.no_cache:
        return Setting("cache-dir", None, _FLAG)
    if not options.cache_dir:
        return Setting("cache-dir", shown_path(cache.default_folder(workspace)), _DEFAULT)
    variable = os.environ.get(shelf.VARIABLE)
    is_variable = variable and os.path.abspath(variable) == str(options.cache_dir)
    origin = shelf.VARIABLE if is_variable else _FLAG
    return Setting("cache-dir", shown_path(options.cache_dir), origin)
