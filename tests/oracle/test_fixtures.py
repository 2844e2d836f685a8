"""No fixture, correct or buggy, contradicts the model when it is run as far as it goes."""

import ast
import re
import sys

import pytest

from tests.expected import each_of
from tests.linting import FIXTURE_FILES, FIXTURES
from tests.oracle.harness import judge

INSTALLED = {"torch", "numpy", "einops", *sys.stdlib_module_names}
# These reach beyond this process, or change it for good.
_LASTING = re.compile(
    r"init_process_group|init_device_mesh|spawn\(|subprocess|\.(hub|library)\b|add_safe_globals"
    r"|\b(torch|nn|F)\.[\w.]+ = |setattr\((torch|nn|F)\b"
)


def is_runnable(path):
    """It is a script, and runs the same whatever else is installed."""
    if path.name != "main.py" and (path.parent / "main.py").exists():
        return False
    text = path.read_text()
    try:
        nodes = list(ast.walk(ast.parse(text)))
    except SyntaxError:
        return False
    imported = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    foreign = {name.partition(".")[0] for name in imported} - INSTALLED
    is_local = all(name and any(path.parent.glob(f"{name}*")) for name in foreign)
    return is_local and not _LASTING.search(text)


PROGRAMS = {
    path.relative_to(FIXTURES).as_posix().removesuffix("/main.py"): path
    for path in FIXTURE_FILES
    if is_runnable(path) and FIXTURES / "confirm" not in path.parents  # those wait, or patch torch
}


@pytest.mark.parametrize("path", each_of(PROGRAMS))
def test_run_agrees_with_the_model(path):
    found = judge(path, path.read_text()).contradictions
    assert not found, "\n".join(found)
