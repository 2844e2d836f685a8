import json

import pytest

from tests.command import BUGGY, FIXED
from torchlint.engine.outcome import Job
from torchlint.engine.perform import perform
from torchlint.engine.settings import Settings

BROKEN = "import torch\ndef build(:\n"


@pytest.mark.parametrize(
    ("broken", "importer"),
    [
        ("pkg/model.py", "from model import build\nbuild()"),
        ("pkg/model.py", "import model"),
        ("pkg/model.py", "from . import model"),
        ("pkg/model.py", "from .model import *"),
        ("pkg/model.py", "import pkg.model as unused"),
        ("pkg/parts/__init__.py", "from parts.layers import Block"),
        ("pkg/inner.py", "from outer import make\nmake()"),
    ],
)
def test_it_is_named_once_whichever_files_are_checked(torchlint, broken, importer):
    torchlint.write(broken, BROKEN)
    torchlint.write("pkg/outer.py", "from inner import build\ndef make():\n    return build()\n")
    torchlint.write("pkg/train.py", importer)
    for _cold_then_cached in range(2):
        alone = torchlint("pkg/train.py")
        assert (alone.status, alone.found) == (1, ["pkg/train.py:1:1 TL001"])
        assert f"{broken.removeprefix('pkg/')}` is not checked: syntax error on line 2" in alone.out
        assert torchlint().found == [f"{broken}:2:11 TL001"]
    torchlint.write(broken, "def build(): pass\n")
    assert torchlint("pkg/train.py").status == 0


def test_an_import_that_cannot_be_read(torchlint):
    torchlint.write("model.py", b"s = '\xff'")
    result = torchlint("--stdin-filename", "a.py", stdin="import model")
    assert result.found == ["a.py:1:1 TL002"] and "byte 0xff on line 1" in result.out


def test_a_file_that_python_would_not_import_is_no_concern(torchlint):
    torchlint.write("sys.py", BROKEN)
    torchlint.write("unused.py", BROKEN)
    torchlint.write("exported.py", "%matplotlib inline\n")
    torchlint.write("a.py", "import sys, exported")
    assert torchlint("a.py").status == 0


@pytest.mark.parametrize(
    "config", ["exclude = ['model.py']", "per-file-ignores = {'model.py' = ['TL001']}", None]
)
def test_one_that_the_user_has_accepted_is_named_and_fails_nothing(torchlint, config):
    torchlint.write("model.py", BROKEN)
    torchlint.write("a.py", "import model")
    if config:
        torchlint.write("torchlint.toml", config)
    else:
        (error,) = perform(Job(torchlint.folder / "model.py", Settings())).diagnostics
        stored = {"version": 1, "files": {"model.py": [error.fingerprint]}}
        torchlint.write("torchlint-baseline.json", json.dumps(stored))
    result = torchlint("a.py", form="full")
    assert result.status == 0 and "model.py: it is imported, and not checked" in result.err
    assert result.out == "Checked 1 file: no errors and no warnings. Skipped model.py.\n"


def test_the_importer_is_still_fixed(torchlint):
    torchlint.write("model.py", BROKEN)
    torchlint.write("a.py", BUGGY + "import model\n")
    assert torchlint("--fix", "a.py").found == ["a.py:4:1 TL001"]
    assert torchlint.read("a.py") == FIXED + "import model\n"
