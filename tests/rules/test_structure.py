"""A rule asks questions of `facts` and words the answer. It does no analysis of its own."""

import ast
from pathlib import Path

import pytest

from torchlint import rules

MODULES = sorted(set(Path(rules.__file__).parent.glob("*/[!_]*.py")))
MAX_LINES = 150
SHARED = {"rule", "finding", "symptom", "quoting", "operands"}
# The text of a file, the names in it, the heap, and positions in the list of events.
OUT_OF_BOUNDS = {"source.text", "mentions", "slots", "index", "stop"}


def forbidden_reads(tree):
    called = {each.func for each in ast.walk(tree) if isinstance(each, ast.Call)}
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.Attribute)):
        spelt = ast.unparse(node)
        is_syntax = node in called or spelt.endswith("node.index")  # a method, or a subscript's
        if not is_syntax and any(spelt.endswith(f".{each}") for each in OUT_OF_BOUNDS):
            yield spelt


def foreign_imports(tree, family):
    allowed = {f"torchlint.rules.{each}" for each in (*SHARED, f"{family}.wording")}
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom)):
        names = {node.module, *(f"{node.module}.{each.name}" for each in node.names)}
        if node.module.startswith("torchlint.rules") and allowed.isdisjoint(names):
            yield node.module


def lines_outside_docstrings(text):
    definitions = (ast.Module, ast.FunctionDef, ast.ClassDef)
    nodes = (each for each in ast.walk(ast.parse(text)) if isinstance(each, definitions))
    docstrings = (each.body[0] for each in nodes if ast.get_docstring(each))
    return len(text.splitlines()) - sum(each.end_lineno - each.lineno + 1 for each in docstrings)


@pytest.mark.parametrize("path", MODULES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_module_holds_a_rule_and_no_analysis(path):
    text = path.read_text()
    tree = ast.parse(text)
    assert path.stem == "wording" or "@rule(" in text or "@file_rule(" in text
    assert list(forbidden_reads(tree)) == []
    assert list(foreign_imports(tree, path.parent.name)) == []
    assert lines_outside_docstrings(text) <= MAX_LINES


def test_each_breach_is_seen():
    tree = ast.parse(
        "from torchlint.rules.loop.missing_step import missing_step\n"
        "'x' in trace.module.source.text or event.index < layer.slots['weight']"
    )
    assert list(foreign_imports(tree, "loop")) == ["torchlint.rules.loop.missing_step"]
    assert sorted(forbidden_reads(tree)) == [
        "event.index",
        "layer.slots",
        "trace.module.source.text",
    ]
