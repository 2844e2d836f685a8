"""Plant bugs in real training scripts, one at a time, and count those that torchlint finds.

Each folder in CORPUS is a project, and is edited only in a temporary copy. A bug goes into a script
that trains, or into a Python or YAML file that its analysis reads. It is found if the script or
that file gets a new error or warning. Sites are chosen by their spelling, so some plants
are harmless (a second `eval`, a layer that is never used), and the shares are lower bounds.
"""

import argparse
import ast
import random
import re
import shutil
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torchlint.engine.diagnostic import NOT_CHECKED
from torchlint.engine.outcome import Action, Job, Outcome
from torchlint.engine.perform import perform
from torchlint.engine.workspace import Workspace

PER_PROJECT = 3  # of one kind, so that a large collection of scripts does not decide the share
TRAINS = re.compile(rb"backward\(|\.fit\(")
HAS_MODE = re.compile(r"Dropout|dropout|BatchNorm|resnet")

# The node to replace, and its new text, in which `{}` stands for the old.
Edit = tuple[ast.expr | ast.stmt, str]


def _called(node: ast.AST) -> str:
    callee = node.func if isinstance(node, ast.Call) else None
    return callee.attr if isinstance(callee, ast.Attribute) else getattr(callee, "id", "")


def _dropped_statement(method: str) -> Callable[[ast.Module], Iterator[Edit]]:
    def edits(tree: ast.Module) -> Iterator[Edit]:
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr) and _called(node.value) == method:
                yield node.value, "pass"

    return edits


def _dropped_move(tree: ast.Module) -> Iterator[Edit]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            target = ast.unparse(node.args[0]).lower() if node.args else ""
            if node.func.attr == "cuda" or (node.func.attr == "to" and "device" in target):
                moved = ast.unparse(node.func.value)
                if not re.search("loss|criterion", moved, re.IGNORECASE):  # these hold no tensors
                    yield node, f"({moved})".replace("{", "{{").replace("}", "}}")


def _added_softmax(tree: ast.Module) -> Iterator[Edit]:
    criteria = {
        ast.unparse(node.targets[0])
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign) and "CrossEntropyLoss" in map(_called, ast.walk(node.value))
    }
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call) or len(node.args) < 2:
            continue
        if _called(node) == "cross_entropy" or ast.unparse(node.func) in criteria:
            yield node.args[0], "({}).softmax(dim=1)"


def _changed_width(tree: ast.Module) -> Iterator[Edit]:
    for node in ast.walk(tree):
        is_layer = _called(node) in ("Linear", "Conv1d", "Conv2d", "ConvTranspose2d")
        if is_layer and isinstance(node, ast.Call) and len(node.args) > 1:
            yield node.args[0], "2 * ({})"


def _dropped_return(tree: ast.Module) -> Iterator[Edit]:
    for node in ast.walk(tree):
        is_step = isinstance(node, ast.FunctionDef) and node.name == "training_step"
        if is_step and isinstance(last := node.body[-1], ast.Return) and last.value:
            yield last, "pass"


KINDS = {
    "zero_grad": _dropped_statement("zero_grad"),
    "eval": _dropped_statement("eval"),
    "move": _dropped_move,
    "softmax": _added_softmax,
    "width": _changed_width,
    "return": _dropped_return,
}
IN_IMPORTS_TOO = ("width", "return")
# For YAML: a pattern, and what takes its place.
SETTING_KINDS = {
    "yaml-width": (r"(?m)^( *(?:in_|input_)(?:size|dim|features|channels): *)(\d+)", r"\g<1>1\2"),
    "yaml-key": (r"(?m)^(( *)_target_: .*\n(?:\2_\w+: .*\n)*\2[a-z]\w*):", r"\1x:"),
    "yaml-partial": (r"(?m)^ *_partial_: *[Tt]rue.*\n", ""),
    "yaml-monitor": (r"(?m)^( *monitor: *[\"']?)(?=\w+/|val)", r"\1x"),
    "yaml-mode": (r"(?m)^( *mode: *[\"']?)max", r"\1min"),
}
ALL_KINDS = (*KINDS, *SETTING_KINDS)


@dataclass(frozen=True)
class Plant:
    script: Path
    file: Path
    line: int
    old: str
    planted: bytes  # the whole file


def _in_python(script: Path, file: Path, edit: Edit) -> Plant:
    (node, template), lines = edit, file.read_bytes().splitlines(keepends=True)
    start = sum(map(len, lines[: node.lineno - 1])) + node.col_offset
    end = sum(map(len, lines[: (node.end_lineno or 1) - 1])) + (node.end_col_offset or 0)
    data = b"".join(lines)
    planted = data[:start] + template.format(data[start:end].decode()).encode() + data[end:]
    return Plant(script, file, node.lineno, ast.unparse(node), planted)


def _in_yaml(script: Path, file: Path, kind: str) -> Iterator[Plant]:
    text, (pattern, new) = file.read_text(), SETTING_KINDS[kind]
    for match in re.finditer(pattern, text):
        planted = text[: match.start()] + match.expand(new) + text[match.end() :]
        line = text.count("\n", 0, match.end() - 1) + 1
        yield Plant(script, file, line, text.split("\n")[line - 1].strip(), planted.encode())


def _lint(path: Path) -> Outcome:
    settings = Workspace(isolated=True, torch_version=(2, 13)).settings_for(path)
    return perform(Job(path, settings, Action.CHECK, write=False))


_untouched = cache(_lint)


def _alarms(outcome: Outcome) -> Counter[str]:
    serious = (each for each in outcome.diagnostics if each.severity != "advice")
    return Counter(each.code for each in serious if each.code not in NOT_CHECKED)


def is_found(plant: Plant) -> bool:
    checked = (each for each in (plant.script, plant.file) if each.suffix == ".py")
    before = {path: _alarms(_untouched(path)) for path in checked}
    original = plant.file.read_bytes()
    plant.file.write_bytes(plant.planted)
    try:
        return any(_alarms(_lint(path)) - known for path, known in before.items())
    finally:
        plant.file.write_bytes(original)


def _edits(kind: str, file: Path) -> list[Edit]:
    try:
        return list(KINDS[kind](ast.parse(file.read_text(encoding="utf-8"))))
    except (SyntaxError, ValueError):
        return []


def _with_imports(script: Path, suffix: str = ".py") -> list[Path]:
    read = (Path(path) for path, digest in _untouched(script).consulted.items() if digest)
    return sorted({each for each in (script, *read) if each.suffix == suffix})


def _sites(kind: str, script: Path) -> list[Plant]:
    if kind in SETTING_KINDS:
        settings = _with_imports(script, ".yaml")
        return [each for file in settings for each in _in_yaml(script, file, kind)]
    files = _with_imports(script) if kind in IN_IMPORTS_TOO else [script]
    sites = [_in_python(script, file, edit) for file in files for edit in _edits(kind, file)]
    if sites and kind == "eval":
        texts = (each.read_text(errors="replace") for each in _with_imports(script))
        return sites if any(map(HAS_MODE.search, texts)) else []
    return sites


def plants(kind: str, corpus: Path, count: int, seed: int) -> Iterator[Plant]:
    """At most one in each script."""
    scripts = [
        each for each in sorted(corpus.glob("*/**/*.py")) if TRAINS.search(each.read_bytes())
    ]
    random.Random(f"{seed} {kind}").shuffle(scripts)
    taken: Counter[str] = Counter()
    for script in scripts:
        name = script.relative_to(corpus)
        if taken.total() == count:
            return
        if taken[name.parts[0]] < PER_PROJECT and (sites := _sites(kind, script)):
            taken[name.parts[0]] += 1
            yield random.Random(f"{seed} {kind} {name}").choice(sites)


def _copy_sources(corpus: Path, copy: Path) -> None:
    for file in corpus.glob("*/**/*"):
        if file.suffix in (".py", ".yaml", ".json") and file.is_file():
            name = file.relative_to(corpus)
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name.parts[0] / ".git").mkdir(exist_ok=True)  # imports stop at a project's root
            shutil.copyfile(file, copy / name)


def _share(name: str, results: list[bool]) -> str:
    percent = f"{sum(results) / len(results):5.0%}" if results else ""
    return f"{name:13}{sum(results):4} of {len(results):3}{percent}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS")
    parser.add_argument("--kind", action="append", choices=ALL_KINDS, help="default: all")
    parser.add_argument("--count", type=int, default=20, help="plants of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="list the plants that were missed")
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # `ast` warns of the odd escapes in old code
    overall: list[bool] = []
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder).resolve()
        _copy_sources(options.corpus, copy)
        for kind in options.kind or ALL_KINDS:
            results = []
            for plant in plants(kind, copy, options.count, options.seed):
                results.append(is_found(plant))
                if options.misses and not results[-1]:
                    print(f"  missed {plant.file.relative_to(copy)}:{plant.line}: {plant.old[:70]}")
            if results:
                print(_share(kind, results), flush=True)
            overall += results
    if not overall:
        parser.error(f"no project in {options.corpus} has a training script to plant a bug in")
    print(_share("all", overall))


if __name__ == "__main__":
    main()
