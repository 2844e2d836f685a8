"""Ten times the program costs about ten times the steps, and nothing that doubles gets away."""

import ast
import cProfile
import gc
import re

import pytest

from tests.linting import FIXTURES
from torchlint.engine import analysis
from torchlint.engine.analysis import trace_of
from torchlint.engine.lint import lint
from torchlint.engine.placement import findings_in
from torchlint.engine.runtime import collect_by_hand, with_room
from torchlint.engine.settings import Settings
from torchlint.engine.workspace import Workspace
from torchlint.facts import effort
from torchlint.libraries.pytorch.nn.module import MODULE_CALL
from torchlint.project.loader import Project
from torchlint.project.locating import Locator
from torchlint.rules.registry import all_rules
from torchlint.syntax import ir
from torchlint.syntax.flat import flattened, rebuilt
from torchlint.syntax.parsing import parse
from torchlint.syntax.reading import from_text

HEAD = "import sys\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
BUG = "torch.ones(2, 3) @ torch.ones(2, 3)\n"
TRAINING = """
m@ = nn.Sequential(nn.Linear(4, 4), nn.Dropout())
o@ = torch.optim.SGD(m@.parameters(), lr=0.1)
for x, y in loader:
    o@.zero_grad()
    F.mse_loss(m@(x), y).backward()
    o@.step()
"""
LOSS = "x = torch.ones(3, requires_grad=True)\nloss = x.sum()\n"
# What comes first, what is repeated with its number for `@`, and what comes last.
KINDS = {
    "loops": ("loader = get()\n", TRAINING, ""),
    "layers": ("x = torch.ones(2, 4)\n", "x = nn.Linear(4, 4)(x).relu()\n", "x.sum().backward()\n"),
    "branches": (LOSS, "if sys.argv[@] == 'a':\n    loss = loss * x.mean()\n", "loss.backward()\n"),
    "functions": ("", "def f@(x):\n    return F.relu(x).view(-1, @)\n", ""),
}
STACK = "m = nn.Sequential()\n"
# What comes first and what is repeated, where the work lies in searches that spend no budget.
SEARCHED = {
    "added modules": (STACK, "m.add_module('a@', nn.ReLU())\n"),
    "indexed modules": (STACK, "m.append(nn.ReLU())\nm[0], m[-1], len(m)\n"),
}
# Rules whose findings or fixes ask about the whole file. Their bad examples are repeated as they
# are, like the cells of a notebook, or with new names each time.
SAME_NAMES = "TL102 TL210 TL211 TL230 TL307 TL435 TL812".split()
NEW_NAMES = "TL118 TL301 TL401 TL607 TL740".split()
BLOCK = """
class Block(nn.Module):
    def __init__(self, number, width=8):
        super().__init__()
        self.number = number
        self.layers = nn.Sequential(*[nn.Linear(8, 8) for _ in range(9)], nn.Linear(8, width))

    def forward(self, x):
        return self.layers(x).relu()
"""


def checked(text, folder):
    """The trace, the lines of its findings, and the steps of the model and the rules."""
    project, before = Project(), effort.METER.steps
    trace = trace_of(parse(from_text(folder / "main.py", HEAD + text)), project)
    found = findings_in(trace, [each for each in all_rules().values() if not each.opt_in])
    lines = {trace.module.source.text.splitlines(True)[each.node.line - 1] for _, each in found}
    return trace, lines, len(trace.events) + effort.METER.steps - before


@pytest.mark.parametrize("kind", KINDS)
def test_ten_times_the_code_takes_at_most_thirteen_times_the_steps(kind, tmp_path):
    first, part, last = KINDS[kind]
    costs = []
    for count in (10, 100):
        middle = "".join(part.replace("@", str(n + 1)) for n in range(count))
        trace, lines, steps = checked(first + middle + last + BUG, tmp_path)
        assert BUG in lines and not trace.exhausted
        costs.append(steps)
    assert costs[1] <= 13 * costs[0]


def growth_of_calls(first, part, folder, code=None, few=5):
    """The calls of Python functions for ten times the parts, over those for a few."""
    rules = [each for each in all_rules().values() if not each.opt_in or each.code == code]
    costs = []
    for count in (1, few, 10 * few):  # the first loads what is loaded on demand
        text = first + "".join(part.replace("@", str(n)) for n in range(count))
        module, project = parse(from_text(folder / "main.py", text)), Project()
        with cProfile.Profile() as profile:
            trace = trace_of(module, project)
            found = findings_in(trace, rules)
        assert not trace.exhausted
        assert not code or sum(rule.code == code for rule, _ in found) >= count
        costs.append(sum(each.callcount for each in profile.getstats()))
    return costs[2] / costs[1]


def bad_example(code):
    return re.search(r"## Bad\s+```python\n(.*?)```", all_rules()[code].doc, re.DOTALL)[1]


@pytest.mark.parametrize("kind", SEARCHED)
def test_ten_times_the_members_take_at_most_thirteen_times_the_calls(kind, tmp_path):
    first, part = SEARCHED[kind]
    assert growth_of_calls(HEAD + first, part, tmp_path, few=30) <= 13


@pytest.mark.parametrize("code", SAME_NAMES)
def test_ten_times_a_bug_takes_at_most_thirteen_times_the_calls(code, tmp_path):
    assert growth_of_calls("", bad_example(code), tmp_path, code) <= 13


@pytest.mark.parametrize("code", NEW_NAMES)
def test_ten_times_a_bug_under_new_names_takes_at_most_thirteen_times_the_calls(code, tmp_path):
    tree = ast.parse(bad_example(code))
    names = [each for each in ast.walk(tree) if isinstance(each, ast.Name)]
    assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
    for each in names:
        each.id += "_@" if each.id in assigned else ""
    assert growth_of_calls("", ast.unparse(tree) + "\n", tmp_path, code) <= 13


@pytest.mark.parametrize(
    "text",
    [
        "n = 3\n" + "n = n * n\n" * 60,
        "m = nn.Linear(2, 2)\n" + "m = nn.Sequential(m, m)\n" * 30 + "m(torch.ones(2))\n",
    ],
    ids=["square", "sequential"],
)
def test_doubling_takes_few_steps(text, tmp_path):
    _, lines, steps = checked(text + BUG, tmp_path)
    assert lines == {BUG} and steps < 5_000


def test_a_stack_runs_one_block_and_still_checks_what_follows(tmp_path):
    blocks = ", ".join(f"Block({n})" for n in range(12))
    model = f"model = nn.Sequential({blocks}, nn.Linear(9, 2))\n"
    trace, lines, _ = checked(f"{BLOCK}{model}model(torch.ones(2, 8))\n", tmp_path)
    assert len(lines) == 1 and len(trace.find(MODULE_CALL)) < 40


def test_a_block_with_other_sizes_is_run(tmp_path):
    model = "model = nn.Sequential(Block(0), Block(1, 9), nn.Linear(9, 2))\n"
    trace, lines, _ = checked(f"{BLOCK}{model}y = model(torch.ones(2, 8))\n", tmp_path)
    assert not lines and trace.assignments_to("y")[0]["value"].shape.dims == (2, 2)


def test_a_rule_that_runs_out_of_steps_says_so(torchlint):
    torchlint.monkeypatch.setattr(effort, "_LEAST_STEPS", 0)
    torchlint.monkeypatch.setattr(effort, "_STEPS_PER_EVENT", 0)
    torchlint.write("a.py", HEAD + "loader = get()\n" + TRAINING.replace("@", ""))
    assert "The budget for rule TL" in torchlint().err


def described(node):
    fields = (getattr(node, name) for name in node.__match_args__[1:])
    return type(node), *(each for each in fields if not isinstance(each, (ir.Node, list)))


def test_a_stored_tree_is_the_tree_that_was_parsed():
    for path in sorted(FIXTURES.glob("model/*.py")):
        module = parse(from_text(path, path.read_text()))
        again = rebuilt(flattened(module), module.source)
        assert list(map(described, ir.walk(again))) == list(map(described, ir.walk(module)))


@pytest.mark.parametrize("command", [["torchlint", "--output-format=concise"], ["flake8"]])
def test_imports_come_from_the_cache_until_they_change(torchlint, command):
    torchlint.write("torchlint.toml", "")
    torchlint.write("sizes.py", "WIDTH = 3\n")
    script = "import torch\nfrom sizes import WIDTH\ntorch.ones(2) @ torch.ones(WIDTH)\n"
    torchlint.write("a.py", script)
    assert torchlint.spawn("-m", *command, "a.py").status == 1
    trees = torchlint.folder.glob(".torchlint_cache/trees/*")
    [tree] = [each for each in trees if b"torch" not in each.read_bytes()]
    written = tree.stat().st_mtime_ns
    torchlint.write("a.py", script + "print()\n")
    assert torchlint.spawn("-m", *command, "a.py").status == 1
    assert tree.stat().st_mtime_ns == written
    torchlint.write("sizes.py", "WIDTH = 2\n")
    assert torchlint.spawn("-m", *command, "a.py").status == 0


def test_a_remembered_run_is_dropped_when_its_settings_change(tmp_path):
    script = "import json, torch\ntorch.ones(2) @ torch.ones(json.load(open('sizes.json'))['n'])\n"
    source, counts = from_text(tmp_path / "a.py", script), []
    for text in ('{"n": 2}', '{"n": 30}'):
        (tmp_path / "sizes.json").write_text(text)
        counts.append(len(lint(source, Settings()).diagnostics))
    assert counts == [0, 1]


def test_a_stack_too_deep_to_build_says_so(tmp_path):
    deep = "class Deep(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
    layers = "        self.body = nn.Sequential(*[nn.Linear(n, n + 1) for n in range(40)])\n"
    assert "loops in constructors" in checked(f"{deep}{layers}Deep()\n", tmp_path)[0].exhausted


def test_folders_outside_any_project_resolve_a_shared_import_once(tmp_path, monkeypatch):
    (tmp_path / "base.py").write_text("import shared\n")
    for number in range(20):
        (tmp_path / f"part{number}").mkdir()
        (tmp_path / f"part{number}" / "shared.py").write_text("import torch\n")
    searches, search = [], Locator._search
    monkeypatch.setattr(Locator, "_search", lambda *given: searches.append(1) or search(*given))
    workspace = Workspace()
    for file in tmp_path.glob("*/shared.py"):
        workspace.settings_for(file)
    assert len(searches) == 1


def test_an_imported_file_is_run_by_itself_once_for_all_its_importers(tmp_path, monkeypatch):
    (tmp_path / "parts.py").write_text(
        "import torch\ndef build():\n    return torch.ones(2, 3) @ torch.ones(2, 3)\n"
    )
    for name in ("a.py", "z.py"):
        (tmp_path / name).write_text("import torch, parts\nparts.build()\n")
    run, interpret = [], analysis.interpret
    monkeypatch.setattr(
        analysis, "interpret", lambda *given: run.append(given[0]) or interpret(*given)
    )
    files = sorted(tmp_path.glob("*.py"))
    outcomes = [lint(from_text(each, each.read_text()), Settings()) for each in files]
    assert [len(each.diagnostics) for each in outcomes] == [0, 1, 0]
    assert sorted(each.source.path for each in run) == files


def test_garbage_is_collected_between_files_once_there_is_much():
    def litter():
        cycles = [[] for _ in range(800_000)]
        for each in cycles:
            each.append(each)

    collect_by_hand()
    try:
        gc.collect()
        with_room(litter)
        with_room(litter)
        assert gc.get_count()[0] > 1_600_000
        assert with_room(gc.get_count)[0] < 1_000
    finally:
        gc.enable()
