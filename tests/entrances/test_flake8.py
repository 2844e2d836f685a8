from tests.command import BUG, BUGGY, HEAD, notebook

UNUSED = "n = 1  # noqa: TL130\n"


def flake8(torchlint, *arguments, **options):
    return torchlint.spawn("-m", "flake8", "--isolated", *arguments, **options)


def test_the_same_findings_and_positions_as_the_command(torchlint):
    torchlint.write("torchlint.toml", "exclude = ['old']\nper-file-ignores = {'e.py' = ['TL130']}")
    torchlint.write("known.py")
    torchlint("--write-baseline")
    torchlint.write("a.py", f"{HEAD}s = '损失🔥'; {BUG}".encode("utf-8-sig"))
    torchlint.write("b.py", f"# coding: latin-1\r\n{HEAD}\f\r\ns = 'é'; {BUG}".encode("latin-1"))
    torchlint.write("c.py", "# torchlint: noqa: TL130\n" + BUGGY)
    torchlint.write("d.py", BUGGY.rstrip() + "  # noqa: TL130\n" + UNUSED)
    torchlint.write("e.py")
    torchlint.write("old/f.py")
    expected = torchlint()
    assert expected.found == ["a.py:3:29 TL130", "b.py:5:27 TL130"]
    result = flake8(torchlint, "--select", "TL", "--jobs", "2")
    assert (result.status, result.out.replace("./", "")) == (1, expected.out)


def test_standard_input_is_linted_and_not_the_file(torchlint):
    torchlint.write("a.py", "on = 'disk'\n")
    result = flake8(torchlint, "--stdin-display-name", "a.py", "-", input=BUGGY.encode())
    assert result.found == ["a.py:3:18 TL130"]


def test_an_opt_in_rule_needs_its_whole_code(torchlint):
    torchlint.write("a.py", UNUSED)
    assert flake8(torchlint, "--ignore", "E501").found == []
    assert flake8(torchlint, "--extend-select", "TL004").found == ["./a.py:1:8 TL004"]


def test_disable_noqa(torchlint):
    torchlint.write("a.py", BUGGY.rstrip() + "  # noqa\n")
    assert flake8(torchlint, "--disable-noqa").found == ["./a.py:3:18 TL130"]


def test_a_wrong_configuration_is_a_finding_and_flake8_goes_on(torchlint):
    torchlint.write("torchlint.toml", "selct = []")
    torchlint.write("a.py", "import os\n")
    out = flake8(torchlint).out
    assert "TL003 not checked" in out and "did you mean `select`" in out and "F401" in out


def test_a_cell_that_is_sent_under_its_notebook_s_name(torchlint):
    def cell(text):
        flags = "--select", "TL", "--stdin-display-name", "a.ipynb", "-"
        return flake8(torchlint, *flags, input=text.encode()).found

    assert cell(BUGGY) == ["a.ipynb:3:18 TL130"]
    assert cell('{"lr": 0.1}') == []
    # This call is only wrong with what the cell before it has defined.
    torchlint.write("a.ipynb", notebook(BUGGY, "y = torch.ones(2, 3)", "\ny.view(5)"))
    [_, whole] = torchlint().found
    assert cell("\r\ny.view(5)\r\n") == [whole.replace("cell 3:", "")]


def test_what_is_skipped_is_named(torchlint):
    torchlint.write("r.ipynb", notebook("x <- {").replace('"python"', '"R"'))
    torchlint.write("requirements.txt", "torch=>2.0")
    torchlint.write("model.py", "def (")
    torchlint.write("a.py", "import model\n")
    result = flake8(torchlint, "--select", "TL", "a.py", "r.ipynb")
    assert result.found == ["a.py:1:1 TL001"] and "`model.py`" in result.out
    assert "r.ipynb: skipped" in result.err and "requirements.txt: a pin" in result.err
