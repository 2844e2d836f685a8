import errno
import os
import shutil
import signal
import subprocess
import sys
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.command import BUGGY, FIXED
from torchlint.fixes.apply import compatible

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and signals")


def test_fix_reports_what_is_left_and_a_second_run_changes_nothing(torchlint):
    torchlint.flag_name("TL990", "bad")
    torchlint.write("a.py", BUGGY + "print(bad)\n")
    first = torchlint("--fix")
    assert (first.status, first.found) == (1, ["a.py:4:7 TL990"])
    assert "Fixed 1 finding in 1 file." in first.err
    assert "Fixed" not in torchlint("--fix").err
    assert torchlint.read("a.py") == FIXED + "print(bad)\n"


def test_unsafe_fixes_need_asking_for(torchlint):
    torchlint.flag_name("TL990", "bad", "good", safe=False)
    torchlint.write("a.py", "bad\n")
    assert "1 can be fixed with --fix --unsafe-fixes" in torchlint("--fix").err
    assert torchlint("--unsafe-fixes").status == 1
    assert torchlint.read("a.py") == "bad\n"
    assert torchlint("--fix", "--unsafe-fixes", "--exit-non-zero-on-fix").status == 1
    assert torchlint.read("a.py") == "good\n"


def test_fixes_run_to_a_fixed_point_and_share_an_import(torchlint):
    torchlint.flag_name("TL990", "one", "two", header="import math\n")
    torchlint.flag_name("TL991", "two", "three")
    torchlint.write("a.py", "print(one, one)\n")
    assert torchlint("--fix").status == 0
    assert torchlint.read("a.py") == "import math\nprint(three, three)\n"


def test_a_fix_that_breaks_the_file_is_refused_and_the_others_are_made(torchlint):
    torchlint.flag_name("TL990", "bad", "(")
    torchlint.write("a.py", BUGGY + "bad\n")
    result = torchlint("--fix")
    assert result.status == 2
    assert "TL003 the fix for TL990 was not made" in result.out
    assert torchlint.read("a.py") == FIXED + "bad\n"


def test_fixes_that_never_settle_change_nothing(torchlint):
    torchlint.flag_name("TL990", "one", "two")
    torchlint.flag_name("TL991", "two", "one")
    torchlint.write("a.py", "one\n")
    assert torchlint("--fix").status == 2
    assert torchlint.read("a.py") == "one\n"


@posix
def test_diff_changes_nothing_and_applies_as_a_patch(torchlint):
    text = BUGGY.replace("\n", "\r\n").rstrip()
    torchlint.write("my code/a.py", text)
    result = torchlint("--diff")
    assert (result.status, torchlint.read("my code/a.py")) == (1, text)
    subprocess.run(["git", "apply", "-p0"], input=result.stdout, check=True)
    assert torchlint.read("my code/a.py") == text.replace("retain_variables", "retain_graph")
    assert torchlint("--diff").status == 0


@posix
@pytest.mark.parametrize("tool", ["git apply -p0", "patch --batch -p0"])
def test_a_diff_of_oddly_named_files_is_text_and_applies(torchlint, tool):
    if not shutil.which(tool.split()[0]):
        pytest.skip(f"needs {tool}")
    stems = ["a\x1b[2J", "b\n+++ c", "d\te f", "\u202eé", '"g"', "h\\n", "i\\\r", " j", "é k"]
    names = [f"{stem}.py" for stem in stems]
    for name in names:
        torchlint.write(name)
    result = torchlint("--diff")
    assert result.out.replace("\t\n", "").replace("\n", "").isprintable()
    subprocess.run(tool.split(), input=result.stdout, check=True)
    assert {torchlint.read(name) for name in names} == {FIXED}


@posix
def test_a_diff_names_the_file_behind_a_link(torchlint):
    torchlint.write("real/a.py")
    os.symlink("real/a.py", "link.py")
    subprocess.run(["git", "apply", "-p0"], input=torchlint("--diff", "link.py").stdout, check=True)
    assert torchlint.read("real/a.py") == FIXED


@posix
def test_links_and_modes_survive(torchlint):
    real = torchlint.write("real.txt")
    real.chmod(0o751)
    os.symlink("real.txt", "link.py")
    torchlint("--fix")
    assert os.path.islink("link.py")
    assert (torchlint.read("real.txt"), real.stat().st_mode & 0o777) == (FIXED, 0o751)


def test_a_read_only_file_is_left_and_still_reported(torchlint):
    torchlint.write("a.py").chmod(0o444)
    torchlint.write("b.py")
    result = torchlint("--fix")
    assert (result.status, result.found) == (2, ["a.py:3:18 TL130"])
    assert "a.py was left as it is: the file is read-only" in result.err
    assert (torchlint.read("a.py"), torchlint.read("b.py")) == (BUGGY, FIXED)


def test_a_full_disk_loses_nothing(torchlint, monkeypatch):
    def full(handle):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    torchlint.write("a.py")
    result = torchlint("--fix", "--no-cache")
    assert result.status == 2 and "no space left" in result.err
    assert (os.listdir(), torchlint.read("a.py")) == (["a.py"], BUGGY)


@posix
def test_a_kill_while_writing_loses_nothing(torchlint):
    torchlint.write("a.py")
    program = (
        "import os; from torchlint.cli.main import main\n"
        "os.fsync = lambda handle: os.kill(os.getpid(), 9); main(['--fix'])"
    )
    assert torchlint.spawn("-c", program).status == -signal.SIGKILL
    assert torchlint.read("a.py") == BUGGY


def test_a_file_that_changed_meanwhile_is_skipped(torchlint):
    def save_from_an_editor(trace):
        torchlint.write("a.py", "mine = 1\n")
        return []

    torchlint.add_rule("TL990", save_from_an_editor)
    torchlint.write("a.py")
    assert "changed while it was being checked" in torchlint("--fix").err
    assert torchlint.read("a.py") == "mine = 1\n"


def test_an_earlier_fix_wins_an_overlap_and_the_later_one_waits_whole():
    fixes = [[(0, 5, "a")], [(8, 9, "b"), (4, 6, "c")], [(5, 5, "d")], [(5, 5, "e")]]
    assert compatible(fixes) == ([0, 2], [(0, 5, "a"), (5, 5, "d")])


def test_one_fix_s_insertions_keep_their_order():
    assert compatible([[(3, 3, "z"), (3, 3, "a")]]) == ([0], [(3, 3, "za")])


edits = st.builds(
    lambda a, n, t: (a, a + n, t), st.integers(0, 12), st.integers(0, 4), st.text("ab")
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(edits, min_size=1))
def test_chosen_fixes_are_whole_and_never_overlap(edits):
    chosen, made = compatible([edit] for edit in edits)
    assert chosen[0] == 0
    assert made == sorted({edits[index] for index in chosen})
    assert all(one[1] <= other[0] for one, other in pairwise(made))
