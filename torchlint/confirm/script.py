"""Write a snippet as one file that needs only Python and torch."""

import pprint
import re
import tokenize
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from torchlint.confirm.child.plan import PACKAGE, Snippet
from torchlint.confirm.runner import CHILD_FOLDER
from torchlint.engine.diagnostic import Diagnostic
from torchlint.engine.settings import UsageError

_NOT_NEEDED = ("server.py", "attach.py", "resting.py")
_START = f"""
if __name__ == "__main__":
    import pathlib
    import sys
    import tempfile

    with tempfile.TemporaryDirectory() as scratch:
        for name, text in PROBES.items():
            path = pathlib.Path(scratch, "{PACKAGE}", name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        sys.path[0] = scratch
        from {PACKAGE}.standalone import main

        status = main(dict(PLAN, files=FILES), scratch)
    sys.exit(status)
"""


def _literal(text: str) -> str:
    escaped = re.sub(r"[^\n -~]|\\", lambda it: _escaped(it[0]), text)
    return "'''\\\n" + escaped.replace("'''", r"\'\'\'") + "'''"


def _escaped(character: str) -> str:
    is_plain = character == "\t" or (character.isprintable() and character != "\\")
    return character if is_plain else character.encode("unicode_escape").decode()


def _table(name: str, files: dict[str, str]) -> str:
    entries = "".join(f"{path!r}: {_literal(text)},\n" for path, text in files.items())
    return f"{name} = {{\n{entries}}}\n"


def _self_contained(snippet: Snippet, imported: list[str]) -> Snippet:
    """With the modules that its run fetched from the project, and no path of this machine."""
    files = dict(snippet["files"])
    for name in imported:
        path = Path(snippet["origin"] or "", name)
        if name not in files and not name.startswith("../"):
            with suppress(OSError, SyntaxError, UnicodeError), tokenize.open(path) as stream:
                files[name] = stream.read()
    facts = {name: each for name, each in snippet["facts"].items() if name in files}
    return {**snippet, "files": files, "facts": facts, "origin": None, "starts": []}


def script(snippet: Snippet, found: Diagnostic) -> str:
    place = snippet["questions"][0]["places"][0]
    about = (
        f"{place['file']}:{place['span'][0]}: {found.code} {found.message}\n\n"
        "Run this file with a Python that has torch. It runs FILES under probes, in a scratch\n"
        "folder, and prints what they saw. It exits with 1 if the symptom shows.\n"
    )
    plan = {key: value for key, value in snippet.items() if key != "files"}
    probes = {
        path.relative_to(CHILD_FOLDER).as_posix(): path.read_text("utf-8")
        for path in sorted(CHILD_FOLDER.rglob("*.py"))
        if path.name not in _NOT_NEEDED
    }
    return "\n".join(
        [
            f"{_literal(about)}\n",
            "# The code that leads to the finding.\n" + _table("FILES", snippet["files"]),
            "# Where to look, what for, and what is known of the values that may be missing.",
            'inf, nan = float("inf"), float("nan")',
            f"PLAN = {pprint.pformat(plan, width=100, compact=True, sort_dicts=False)}\n",
            "# The rest is torchlint's, and the same in every snippet.\n"
            + _table("PROBES", probes),
            _START,
        ]
    )


class Keeper:
    """Saves the snippets of one run, each under a name of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._taken: set[str] = set()
        self._attempt(lambda: folder.mkdir(parents=True, exist_ok=True))

    def keep(self, snippet: Snippet, imported: list[str], found: Diagnostic) -> None:
        at = found.location
        parts = (Path(at.path).stem, at.cell and f"cell{at.cell}", at.line, found.code)
        name = stem = re.sub(r"\W", "_", "_".join(str(each) for each in parts if each))
        while name in self._taken:
            name = f"{stem}_{sum(each.startswith(stem) for each in self._taken) + 1}"
        self._taken.add(name)
        text = script(_self_contained(snippet, imported), found)
        self._attempt(lambda: (self._folder / f"{name}.py").write_text(text, "utf-8"))

    def _attempt(self, write: Callable[[], object]) -> None:
        try:
            write()
        except OSError as error:
            reason = str(error.strerror).lower()
            raise UsageError(f"cannot keep snippets in {self._folder}: {reason}") from None
