import gc
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import BUGGY, FIXED, HEAD, notebook
from torchlint.engine import analysis
from torchlint.project import shelf


@pytest.fixture
def linted(torchlint):
    """The names of the files that were analysed since it was last called."""
    names = []
    torchlint.add_rule("TL990", lambda trace: names.append(trace.module.source.path.name) or [])
    return lambda: [names.pop(0) for _ in list(names)]


def entries():
    return list(Path(".torchlint_cache").glob("v*/*"))


def test_a_cached_run_prints_the_same_and_analyses_only_what_changed(torchlint, linted):
    torchlint.flag_name("TL991", "bad", "good")
    torchlint.write("a.py", BUGGY + "bad\n")
    torchlint.write("b.ipynb", notebook(HEAD, "bad"))
    first = [torchlint(form=form) for form in ("full", "json", "sarif")]
    assert linted() == ["a.py", "b.ipynb"]
    assert [torchlint(form=form) for form in ("full", "json", "sarif")] == first
    assert linted() == []
    times = os.stat("a.py")
    torchlint.write("a.py", BUGGY + "bat\n")
    os.utime("a.py", ns=(times.st_atime_ns, times.st_mtime_ns))
    torchlint()
    assert linted() == ["a.py"]


def test_editing_an_imported_file_rechecks_its_importers(torchlint, linted):
    torchlint.write("a.py", "from b import size\nprint(size())\n")
    torchlint.write("b.py", "from c import SIZE\ndef size():\n    return SIZE\n")
    torchlint.write("c.py", "SIZE = 1\n")
    torchlint.write("d.py", "SIZE = 1\n")
    torchlint()
    linted()
    torchlint.write("c.py", "SIZE = 2\n")
    torchlint()
    assert linted() == ["a.py", "b.py", "c.py"]


@pytest.mark.parametrize("created", ["parts.py", "parts/__init__.py", "parts/sizes.py"])
def test_an_import_that_appears_rechecks_its_importer(torchlint, linted, created):
    torchlint.write("a.py", "from parts import sizes\nprint(sizes.SIZE)\n")
    torchlint("a.py")
    torchlint("a.py")
    assert linted() == ["a.py"]
    torchlint.write(created, "SIZE = 1\n")
    torchlint("a.py")
    torchlint("a.py")
    assert linted() == ["a.py"]


def test_the_collector_is_off_during_the_analysis_and_on_again_after_it(torchlint):
    seen = []
    torchlint.add_rule("TL990", lambda trace: seen.append(gc.isenabled()) or [])
    torchlint.write("a.py")
    torchlint()
    assert seen == [False] and gc.isenabled()


def test_other_settings_another_torchlint_and_no_cache_all_analyse_again(
    torchlint, linted, monkeypatch
):
    torchlint.write("a.py")
    torchlint("--no-cache")
    assert os.listdir() == ["a.py"]
    torchlint()
    torchlint("--no-cache")
    torchlint("--ignore-noqa")
    monkeypatch.setattr(shelf, "_program", lambda: "an upgrade")
    torchlint("--ignore-noqa")
    assert len(linted()) == 5


def test_a_cached_run_loads_neither_libcst_nor_the_model(torchlint):
    torchlint.write("a.py")
    torchlint.write("broken.py", "def (")
    torchlint.write("undecodable.py", b"\xff")
    torchlint()
    result = torchlint.spawn("-X", "importtime", "-m", "torchlint", "--output-format", "sarif")
    assert "TL130" in result.out and "torchlint.cli.main" in result.err
    assert not re.search(r"libcst|torchlint\.(rules|domain|interp|trace|syntax\.ir)", result.err)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: data.replace(b'"line": 3', b'"line": 4'),
        lambda _: b"\xff",
    ],
)
def test_a_damaged_cache_changes_no_result(torchlint, damage):
    torchlint.write("a.py")
    first = torchlint()
    [entry] = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert torchlint() == first


def test_an_unwritable_cache_changes_no_result(torchlint):
    torchlint.write("a.py")
    torchlint.write(".torchlint_cache", "a file is in the way")
    assert torchlint() == torchlint("--no-cache")


def test_the_cache_hides_itself_from_git_but_not_a_folder_of_the_user_s(torchlint):
    torchlint.write("mine/a.py")
    torchlint()
    torchlint("--cache-dir", "mine")
    assert torchlint.read(".torchlint_cache/.gitignore") == "*\n"
    assert not os.path.exists("mine/.gitignore")


def test_workers_and_runs_at_once_change_no_result(torchlint):
    for number in range(12):
        torchlint.write(f"m{number}.py", "\n" * number + BUGGY)
    command = [sys.executable, "-m", "torchlint", "--output-format", "json", "-q", "--jobs", "3"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    expected = torchlint("--jobs", "1", "--no-cache", form="json").stdout
    assert outputs == [expected, expected] == [torchlint(form="json").stdout] * 2
    assert torchlint.spawn("-m", "torchlint", "--fix", "--jobs", "2").status == 0
    assert torchlint.read("m0.py") == FIXED


@pytest.mark.skipif(sys.platform != "linux", reason="only forked workers inherit the test's rule")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_worker_that_dies_costs_one_file(torchlint):
    test_process = os.getpid()

    def die(trace):
        if trace.module.source.path.name == "b.py" and os.getpid() != test_process:
            os.kill(os.getpid(), signal.SIGKILL)
        return []

    torchlint.add_rule("TL990", die)
    for name in "abcd":
        torchlint.write(f"{name}.py")
    result = torchlint("--jobs", "2")
    assert [each[0] + each[-1] for each in result.found] == ["a0", "b3", "c0", "d0"]
    assert result.status == 2 and "signal 9" in result.out


def test_a_failing_rule_is_named_never_cached_and_stops_no_other(torchlint):
    torchlint.add_rule("TL990", lambda trace: [1 / 0])
    torchlint.write("a.py", "# torchlint: noqa: TL003\n" + BUGGY)
    result = torchlint("--ignore", "TL003", "--exit-zero")
    assert (result.status, result.found) == (2, ["a.py:1:1 TL003", "a.py:4:18 TL130"])
    assert "rule TL990 failed: ZeroDivisionError" in result.out
    assert entries() == []


def test_a_failing_model_is_named(torchlint, monkeypatch):
    monkeypatch.setattr(analysis, "trace_of", lambda *arguments: {}["key"])
    monkeypatch.setenv("TORCHLINT_TRACEBACK", "1")
    torchlint.write("a.py")
    result = torchlint()
    assert result.status == 2 and "Traceback" in result.err
    assert result.out.startswith("a.py:1:1: TL003 the analysis failed: KeyError")


def test_an_edit_repeats_only_the_runs_that_read_it(torchlint, linted):
    torchlint.write("train.py", "import net, data\nprint(net.SIZE, data.SIZE)\n")
    torchlint.write("net.py", BUGGY + "SIZE = 1\n")
    torchlint.write("data.py", "SIZE = 1\n")
    first = torchlint(form="json")
    linted()
    torchlint.write("data.py", "SIZE = 2\n")
    assert torchlint(form="json") == first
    assert linted() == ["data.py", "train.py"]
