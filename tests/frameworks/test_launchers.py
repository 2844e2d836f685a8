"""What a library passes to a script's main function, in the model and in the real library."""

import subprocess
import sys

import pytest

from torchlint.domain.values import by_default
from torchlint.engine.analysis import trace_of
from torchlint.project.loader import Project

SHOW = "    print(repr((width, rate, name, fast)))\n"
FUNCTION = f"""\
def main(width: int = 4, rate: float = 0.5, name: str = "a", fast: bool = False):
{SHOW}"""
RECORD = """\
from dataclasses import dataclass
@dataclass
class Sizes:
    width: int = 4
    rate: float = 0.5
    name: str = "a"
    fast: bool = False
"""
OF_RECORD = f"""\
def main(sizes: Sizes):
    width, rate, name, fast = sizes.width, sizes.rate, sizes.name, sizes.fast
{SHOW}"""
CLICK = f"""\
@click.command()
@click.option("-w", "--width", default=4, type=click.IntRange(min=1))
@click.option("--learning-rate", "rate", type=float, default=0.5)
@click.option("--Name", type=str)
@click.option("--fast/--slow")
def main(width, rate, name, fast):
{SHOW}main()
"""
# The library, the program, and a command line that sets `width`. draccus, a fork of pyrallis, is
# left out: it installs a package named `tests`.
PROGRAMS = {
    "fire": ("fire", f"{FUNCTION}fire.Fire(main)", "--width 5"),
    "typer": ("typer", f"{FUNCTION}typer.run(main)", "--width=5"),
    "jsonargparse": ("jsonargparse", f"{FUNCTION}jsonargparse.CLI(main)", "--width 5"),
    "tyro": ("tyro", f"{FUNCTION}tyro.cli(main)", "--width 5"),
    "tyro with a record": ("tyro", f"{RECORD}{OF_RECORD}tyro.cli(main)", "--sizes.width 5"),
    "pyrallis": ("pyrallis", f"{RECORD}@pyrallis.wrap()\n{OF_RECORD}main()", "--width 5"),
    "pyrallis.parse": ("pyrallis", f"{RECORD}{OF_RECORD}main(pyrallis.parse(Sizes))", "--width 5"),
    "click": ("click", CLICK, "-w 5"),
    "click without parentheses": ("click", CLICK.replace("command()", "command"), "--width 5"),
    "absl": ("absl.app", f"{FUNCTION}absl.app.run(lambda argv: main())", ""),
}
# Here the values are not what the defaults and the flags say.
ELSEWHERE = {
    "converted": ("typer", f"{FUNCTION.replace('= 4', '= 5.0')}typer.run(main)", ""),
    "by position": ("fire", f"{FUNCTION}fire.Fire(main)", "5"),
    "in the program": ("fire", f"{FUNCTION}fire.Fire(main, '--width 5')", ""),
    "in a file": ("jsonargparse", f"{FUNCTION}jsonargparse.CLI(main)", "--config a.yaml"),
    "in a record's file": (*PROGRAMS["pyrallis"][:2], "--config_path a.yaml"),
    "in the call": ("click", CLICK.replace("\nmain()", "\nmain(['-w', '5'])"), ""),
    "by a callback": ("click", CLICK.replace("default=4", "default=4, callback=lambda *_: 5"), ""),
}


def real_and_modelled(folder, library, program, line):
    """The four values, each as text. In the model, one that the script's run lacks is `?`."""
    pytest.importorskip(library)
    script, words = folder / "main.py", line.split()
    script.write_text(f"import {library}\n{program}\n")
    (folder / "a.yaml").write_text("width: 5\n")
    output = subprocess.check_output([sys.executable, script, *words], cwd=folder, text=True)
    project, shown = Project(arguments=tuple(words)), []

    def observe(node, value):
        if node.text == "(width, rate, name, fast)" or node.text == "width, rate, name, fast":
            shown.append(value)

    trace = trace_of(module := project.load(script), project, observer=observe)
    is_run = any(each.region.entry.node is module for each in trace.events if "repr" in each.op)
    known = map(by_default, shown[-1].values) if is_run else [None] * 4
    return output.strip("()\n").split(", "), [repr(e.value) if e else "?" for e in known]


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize("has_words", [False, True])
def test_main_gets_what_the_library_passes(name, has_words, tmp_path):
    library, program, line = PROGRAMS[name]
    real, modelled = real_and_modelled(tmp_path, library, program, line if has_words else "")
    assert modelled == real
    assert real[0] == ("5" if has_words and line else "4")


@pytest.mark.parametrize("name", ELSEWHERE)
def test_a_value_from_elsewhere_is_not_taken_for_the_default(name, tmp_path):
    real, modelled = real_and_modelled(tmp_path, *ELSEWHERE[name])
    assert (real[0], modelled[0]) == ("5", "?")
