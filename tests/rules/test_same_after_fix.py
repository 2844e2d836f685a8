"""A correct program prints the same on real torch after the safe fixes of all rules."""

import contextlib
import io
import multiprocessing
import os
import runpy
import shutil
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.linting import FIXTURES, fixed
from torchlint.rules.registry import all_rules

pytest.importorskip("torch")

PROGRAMS = [
    main.parent
    for pattern in ("working/*", "*/*/*/fixed", "*/look-alikes/*")
    for main in sorted(FIXTURES.glob(f"{pattern}/main.py"))
] + [each for each in sorted(FIXTURES.glob("fixes/*.py")) if "prints the same" in each.read_text()]


def _run(folder):
    import torch

    os.chdir(folder)
    sys.path.insert(0, str(folder))
    sys.argv, sys.dont_write_bytecode = ["main.py"], True
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path("main.py", run_name="__main__")
    return output.getvalue()


def printed_in(folder):
    """In a process of its own, since programs import modules and set the defaults of torch."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo", __name__])
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_run, folder).result()


def copied(program, folder):
    if program.is_dir():
        return shutil.copytree(program, folder)
    folder.mkdir()
    return shutil.copy(program, folder / "main.py").parent


def apply_safe_fixes(folder):
    """Whether they changed anything."""
    before = {path: path.read_text() for path in sorted(folder.rglob("*.py"))}
    for path in before:
        path.write_text(fixed(path, codes=all_rules(), unsafe=False))
    return any(path.read_text() != text for path, text in before.items())


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: str(path.relative_to(FIXTURES)))
def test_safe_fixes_keep_what_a_program_prints(program, tmp_path):
    after = copied(program, tmp_path / "after")
    if apply_safe_fixes(after):
        assert printed_in(after) == printed_in(copied(program, tmp_path / "before"))


def test_a_change_of_output_is_seen(tmp_path):
    """The program reads its own source, so any fix changes what it prints."""
    program = tmp_path / "program.py"
    program.write_text("import torch\ntorch.meshgrid([torch.ones(1)])\nprint(*open(__file__))\n")
    after = copied(program, tmp_path / "after")
    assert apply_safe_fixes(after)
    assert printed_in(after) != printed_in(copied(program, tmp_path / "before"))
