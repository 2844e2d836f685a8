"""What users wrote for commit 349916d still works. That commit made the fixture's baseline."""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import BUG

PROJECT = Path(__file__).parents[2] / "fixtures" / "released"


@pytest.fixture
def project(torchlint):
    shutil.copytree(PROJECT, torchlint.folder, dirs_exist_ok=True)
    return torchlint


def test_the_project_is_still_clean(project):
    known = json.loads(project.read("known.json"))["files"]
    result = project()
    assert (result.status, result.found) == (0, [])
    assert f"The baseline hides {sum(map(len, known.values()))} known" in result.err
    for name in (*known, "commented.py"):  # as a pre-commit hook checks them
        assert project(name).status == 0


def test_each_means_of_silence_is_needed(project):
    def files(*flags):
        return {each["path"] for each in json.loads(project(*flags, form="json").out)}

    assert files("--ignore-noqa") == {"commented.py", "silenced.py"}
    assert {"experiments/first.py", "old_scratch.py", "third_party/vendored.py"} < files(
        "--isolated"
    )
    project.write("train.py", project.read("train.py") + BUG.replace("x.", "model(inputs)."))
    assert files() == {"train.py"}


def test_the_baseline_is_written_as_it_was(project):
    project("--write-baseline")
    assert project.read("known.json") == (PROJECT / "known.json").read_text()
