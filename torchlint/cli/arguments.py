"""The command line's flags."""

import argparse
import ast
import os
import re
from collections.abc import Sequence
from pathlib import Path

from torchlint import __version__
from torchlint.engine.config import FileIgnore
from torchlint.engine.diagnostic import SEVERITIES
from torchlint.engine.workspace import absolute
from torchlint.libraries.pytorch.target import parse_version
from torchlint.project import shelf
from torchlint.report.formats import FORMATS

_EPILOG = """exit status:
  0  no findings, or none as severe as --fail-on
  1  findings
  2  bad usage or configuration, a missing path, a file that could not be saved, or an
     internal error"""
_OTHER_WORK = (
    "fix",
    "fix_only",
    "diff",
    "add_noqa",
    "write_baseline",
    "confirm",
    "confirm_with",
    "statistics",
)
# The flags that print something other than findings, each with the formats that it has.
_FORMS = {
    "explain": ("full", "concise"),
    "show_files": ("full", "concise"),
    "list_rules": ("full", "concise", "json"),
    "show_settings": ("full", "concise", "json"),
    "show_values": ("full", "concise", "json"),
    "summary": ("full", "concise", "json"),
    "statistics": ("full", "concise", "json"),
}
_NEED_CONFIRMING = (
    "fail_on_confirmed",
    "keep_snippets",
    "device",
    "confirm_timeout",
    "confirm_memory",
)


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="torchlint",
        usage="%(prog)s [check] [OPTIONS] [PATH ...]",
        description="Find bugs in PyTorch code without running it.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="files, notebooks and folders, or - for standard input (default: .)",
    )
    parser.add_argument("-V", "--version", action="version", version=f"torchlint {__version__}")
    for add_group in (_rules, _changes, _confirming, _sizes, _files, _output, _configuration):
        add_group(parser)
    options = parser.parse_intermixed_args(argv)
    options.check_is_path = _take_subcommand(options)
    options.paths = [Path(each) for each in options.paths]
    if conflict := _conflict(options):
        parser.error(conflict)
    options.fix = options.fix or options.fix_only
    return options


def _take_subcommand(options: argparse.Namespace) -> bool:
    """Drop Ruff's `check`. Returns whether it was kept, because a path of that name exists."""
    if options.paths[:1] != ["check"]:
        return False
    if os.path.lexists("check") and not ("-" in options.paths or options.stdin_filename):
        return True
    del options.paths[0]
    return False


def _rules(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("rules").add_argument
    for flags, meaning in {
        "--select": "check only these: codes or prefixes with commas between, or ALL",
        "--extend-select": "check these as well",
        "--ignore --extend-ignore": "do not check these",
    }.items():
        add(*flags.split(), type=_codes, action="extend", metavar="CODES", help=meaning)
    for flag, meaning in {
        "--per-file-ignores": "PATTERN:CODE pairs with commas between, in place of the key",
        "--extend-per-file-ignores": "the same, in addition to it",
    }.items():
        add(flag, type=_pairs, action="extend", default=[], metavar="PAIRS", help=meaning)
    add(
        "--torch-version",
        type=_torch_version,
        metavar="X.Y",
        help="the torch to check against (default: the project's pin, else the installed one)",
    )
    add("--ignore-noqa", action="store_true", help="report what noqa comments suppress")
    add("--explain", metavar="CODE", help="print a rule's documentation")
    add("--list-rules", action="store_true", help="list every rule")


def _changes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("fixing").add_argument
    add("--fix", action="store_true", help="make the safe fixes, and report what is left")
    add("--fix-only", action="store_true", help="make the safe fixes, and report nothing else")
    add("--unsafe-fixes", action="store_true", help="include the fixes that may change results")
    add("--diff", action="store_true", help="print the fixes as a diff, and change nothing")
    add("--add-noqa", action="store_true", help="add a noqa comment for every finding")


def _confirming(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("confirming (these run your code)").add_argument
    add("--confirm", action="store_true", help="run the code that leads to each finding")
    add("--confirm-with", metavar="COMMAND", help="run this command, and watch the flagged lines")
    add("--fail-on-confirmed", action="store_true", help="exit 1 only for confirmed findings")
    add("--keep-snippets", type=absolute, metavar="FOLDER", help="save what --confirm ran")
    add("--device", type=_device, help="auto, cuda, cuda:N, mps or cpu (default: auto, a GPU)")
    add(
        "--confirm-timeout",
        type=_count,
        metavar="SECONDS",
        help="for each snippet (default: 20), or for the command (default: none)",
    )
    add("--confirm-memory", type=_count, metavar="MB", help="for each snippet (default: 4096)")


def _sizes(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("shapes and sizes (in place of checking)").add_argument
    add("--show-values", action="store_true", help="print the source with each tensor's shape")
    add("--summary", action="store_true", help="print each model's layers, parameters and memory")
    add("--model", type=_expression, metavar="CALL", help='build this too, as in "Net(width=64)"')
    add(
        "--input",
        type=_input,
        action="append",
        default=[],
        metavar="SHAPE",
        help="an argument to call each model with, as in 8,3,224,224 or 8,512:int64",
    )
    add("--memory", type=_memory, metavar="SIZE", help="find the largest batch for, say, 24GiB")


def _files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("files").add_argument
    add(
        "--exclude",
        "--extend-exclude",
        type=_patterns,
        action="extend",
        default=[],
        metavar="PATTERNS",
        help="skip these files and folders as well",
    )
    add("--force-exclude", action="store_true", help="skip excluded files even when named")
    add("--no-respect-gitignore", action="store_true", help="check files that git ignores")
    add("--stdin-filename", type=Path, metavar="PATH", help="read standard input as this file")
    add("--show-files", action="store_true", help="list the files that would be checked")


def _output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add(
        "--output-format",
        choices=FORMATS,
        default="full",
        metavar="FORMAT",
        help=f"{', '.join(FORMATS)} (default: full)",
    )
    add("-o", "--output-file", type=Path, metavar="FILE", help="write the findings to a file")
    add("--statistics", action="store_true", help="count the findings of each rule")
    add("-q", "--quiet", action="store_true", help="print no summary and no progress")
    add(
        "--fail-on",
        choices=SEVERITIES,
        metavar="SEVERITY",
        help="the least severity that exits 1: error, warning or advice (default: advice)",
    )
    add("--exit-zero", action="store_true", help="exit 0 even with findings")
    add("--exit-non-zero-on-fix", action="store_true", help="exit 1 if a file was changed")


def _configuration(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("configuration").add_argument
    add("--config", type=absolute, metavar="FILE", help="use this configuration for every file")
    add("--show-settings", action="store_true", help="print the settings for the first file")
    add("--show-unknowns", action="store_true", help="say where the analysis went dark, and why")
    add("--python", metavar="PATH", help="the project's Python or environment, with its packages")
    add("--isolated", action="store_true", help="look for no configuration and no baseline")
    add(
        "--baseline",
        type=absolute,
        metavar="FILE",
        help="the file of known findings (default: the nearest torchlint-baseline.json)",
    )
    add("--write-baseline", action="store_true", help="record today's findings as known")
    add("--no-baseline", action="store_true", help="report the known findings too")
    add("-j", "--jobs", type=_count, metavar="N", help="processes (default: up to one a core)")
    add("-n", "--no-cache", action="store_true", help="neither read nor write the cache")
    add(
        "--cache-dir",
        type=absolute,
        default=os.environ.get(shelf.VARIABLE) or None,
        metavar="FOLDER",
        help="where the cache is kept (default: .torchlint_cache)",
    )


def _conflict(options: argparse.Namespace) -> str | None:
    for group in (
        ("fix", "add_noqa", "write_baseline"),
        ("fix_only", "add_noqa", "write_baseline"),
        ("fix_only", "confirm", "confirm_with"),
        ("explain", "list_rules", "show_files", "show_settings", "show_values", "summary"),
        *(("explain", "list_rules", "show_values", "summary", each) for each in _OTHER_WORK),
        ("explain", "list_rules", "show_files", "show_settings", "output_file"),
        ("write_baseline", "output_file"),
        ("diff", "write_baseline", "statistics"),
        ("diff", "output_file"),
        ("add_noqa", "ignore_noqa"),
        ("confirm", "confirm_with", "diff", "write_baseline"),
        ("confirm", "confirm_with", "add_noqa"),
        ("confirm", "confirm_with", "statistics"),
        ("confirm_with", "keep_snippets"),
        ("confirm_with", "confirm_memory"),
        ("config", "isolated"),
        ("baseline", "no_baseline"),
    ):
        given = [f"--{name.replace('_', '-')}" for name in group if getattr(options, name)]
        if len(given) > 1:
            return f"{given[0]} cannot be used with {given[1]}"
    for name in _NEED_CONFIRMING:
        if getattr(options, name) and not confirms(options):
            return f"--{name.replace('_', '-')} needs --confirm or --confirm-with"
    shows_sizes = options.show_values or options.summary
    if (options.model or options.input) and not shows_sizes:
        return "--model and --input need --summary or --show-values"
    if options.memory and not options.summary:
        return "--memory needs --summary"
    for name, forms in _FORMS.items():
        if getattr(options, name) and options.output_format not in forms:
            return f"--{name.replace('_', '-')} has no {options.output_format} form"
    if options.python and not (os.path.exists(options.python) or confirms(options)):
        return f"--python: {options.python} is not there"
    if reads_stdin(options):
        if any(str(path) != "-" for path in options.paths):
            return "standard input cannot be checked together with other paths"
        if options.confirm_with or (options.confirm and options.fix):
            flags = "--confirm-with" if options.confirm_with else "--confirm with --fix"
            return f"{flags} cannot be used with standard input"
        if options.write_baseline:
            return "--write-baseline cannot be used with standard input"
    return None


def confirms(options: argparse.Namespace) -> bool:
    return bool(options.confirm or options.confirm_with is not None)


def reads_stdin(options: argparse.Namespace) -> bool:
    return options.stdin_filename is not None or Path("-") in options.paths


def _codes(text: str) -> list[str]:
    if codes := text.replace(",", " ").split():
        return codes
    raise argparse.ArgumentTypeError("give at least one code")


def _patterns(text: str) -> list[str]:
    return [each for each in re.split(r",(?![^{]*\})", text) if each]


def _pairs(text: str) -> list[FileIgnore]:
    found = []
    for pair in _patterns(text) or [text]:
        glob, _, code = (part.strip() for part in pair.rpartition(":"))
        if not (glob and code):
            raise argparse.ArgumentTypeError(f"{pair!r} is not PATTERN:CODE, such as old.py:TL130")
        found.append(FileIgnore.of(Path.cwd(), glob, (code,), "command line"))
    return found


def _torch_version(text: str) -> tuple[int, int]:
    try:
        return parse_version(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _device(text: str) -> str:
    if re.fullmatch("auto|cpu|mps|cuda(:[0-9]{1,3})?", text):
        return text
    raise argparse.ArgumentTypeError(f"{text!r} is not auto, cuda, cuda:N, mps or cpu")


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")


def _expression(text: str) -> str:
    try:
        ast.parse(text, mode="eval")
    except (SyntaxError, ValueError):
        raise argparse.ArgumentTypeError(f"{text!r} is not a call such as Net(width=64)") from None
    return text


def _input(text: str) -> tuple[tuple[int, ...], str]:
    if found := re.fullmatch(
        r"(\d{1,9}(?:[,x]\d{1,9})*)(?::(bool|uint8|int(?:32|64)|b?float16|float(?:32|64)))?", text
    ):
        return tuple(map(int, re.split("[,x]", found[1]))), found[2] or "float32"
    raise argparse.ArgumentTypeError(f"{text!r} is not a shape such as 8,3,224,224 or 8,512:int64")


def _memory(text: str) -> int:
    """A GPU's gigabytes are binary, however they are spelt."""
    if found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([MGT])i?B?", text, re.IGNORECASE):
        return int(float(found[1]) * 1024 ** (2 + "MGT".index(found[2].upper()))) or 1
    raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 24GiB")
