import os


def shown(torchlint, *arguments):
    return torchlint("--show-files", *arguments).out.replace(os.sep, "/").split()


def test_the_usual_folders_and_environments_are_skipped(torchlint):
    for name in (
        "a.py",
        "b.ipynb",
        "c.txt",
        ".venv/d.py",
        ".ipynb_checkpoints/e.ipynb",
        "env/f.py",
    ):
        torchlint.write(name)
    torchlint.write("env/pyvenv.cfg", "")
    assert shown(torchlint) == ["a.py", "b.ipynb"]
    assert shown(torchlint, "c.txt", ".venv", "env") == [".venv/d.py", "c.txt", "env/f.py"]


def test_exclusions_spare_named_files_unless_forced(torchlint):
    torchlint.write("torchlint.toml", "exclude = ['old']")
    for name in ("a.py", "b.py", "old/deep/c.py", "venv/d.py"):
        torchlint.write(name)
    named = ("a.py", "old/deep/c.py", "venv/d.py")
    assert shown(torchlint, "--exclude", "{b,z}.py,y.py") == ["a.py"]
    assert shown(torchlint, *named) == list(named)
    assert shown(torchlint, "--force-exclude", *named) == ["a.py"]
    nothing = torchlint("--force-exclude", "old/deep/c.py")
    assert (nothing.status, nothing.out, nothing.err) == (0, "", "")


def test_a_file_is_checked_once_and_links_do_not_loop(torchlint):
    torchlint.write("sub/real.py")
    os.symlink("sub/real.py", "alias.py")
    os.symlink("..", "sub/up")
    assert shown(torchlint, ".", "sub", "sub/../sub/real.py") == ["sub/real.py"]


def test_a_missing_path_is_an_error_and_the_rest_is_checked(torchlint):
    torchlint.write("a.py")
    result = torchlint("a.py", "gone.py", "--exit-zero")
    assert (result.status, result.found) == (2, ["a.py:3:18 TL130"])
    assert "gone.py: no such file or folder" in result.err


def test_finding_no_files_is_said(torchlint):
    assert "no Python files" in torchlint().err
    assert torchlint("--select", "TL77777").status == 2


def test_the_data_files_that_pre_commit_hands_over_are_not_taken_for_python(torchlint):
    names = ("uv.lock", "Pipfile", "Pipfile.lock", ".clang-format", "map.geojson", "BIG.YML")
    for name in names:
        torchlint.write(name, "[[package]]\nsource = { registry = 'here' }\n")
    torchlint.write("a.py", "open('BIG.YML')\n")
    assert shown(torchlint, "--force-exclude", *names) == ["a.py"]
