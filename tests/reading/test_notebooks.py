import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.command import BUG, BUGGY, HEAD, notebook
from torchlint.engine.inspection import inspect
from torchlint.engine.settings import Settings
from torchlint.syntax.reading import from_bytes, rewritten
from torchlint.syntax.source import SourceError

PROSE = {"cell_type": "markdown", "metadata": {}, "source": ["retain_variables=True é"]}
LAYOUTS = {
    "jupyter": {},
    "ascii": {"indent": 2, "ensure_ascii": True},
    "one line": {"indent": None},
    "strings": {"as_list": False},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_every_layout_is_found_and_fixed_alike(torchlint, layout, encoding):
    text = notebook(HEAD, PROSE, "", "pass\ns = '🔥\"\\t'; " + BUG, **layout).replace("\n", "\r\n")
    path = torchlint.write("a.ipynb", text.encode(encoding))
    assert torchlint().found == ["a.ipynb:cell 4:2:30 TL130"]
    torchlint("--fix")
    assert path.read_bytes() == text.replace("(retain_variables", "(retain_graph").encode(encoding)


@pytest.mark.parametrize(
    "cell",
    [
        "%matplotlib inline",
        "!echo 'it\n!ls (",
        "!pip install a \\\n    b",
        "files = !ls",
        "where = %pwd",
        "found['a'] = !ls",
        "% matplotlib inline",
        "tensorboard --logdir=runs",
        "if x is None:\n    !ls",
        "torch.ones?\n??torch",
        "pip install torch",
        "cd /content",
        "%%bash\nls -l (",
        "%%some_language\nSELECT * FROM rows",
        "# a comment first\n%%writefile other.py\n" + BUG,
        "%time for i in range(3): pass",
        "%timeit",
        "  indented = 1\n  more = 2",
        "await x",
    ],
)
def test_ipython_syntax_is_understood(torchlint, cell):
    torchlint.write("a.ipynb", notebook(HEAD, cell, BUG))
    assert torchlint("--select", "TL130").found == ["a.ipynb:cell 3:1:18 TL130"]


@pytest.mark.parametrize(
    ("magic", "place"),
    [
        ("%%time\n", "2:18"),
        ("%%some_profiler\n", "2:18"),
        ("%%capture --no-stderr out\n", "2:18"),
        ("%%time\n  ", "2:20"),
        (">>> if x is not None:\n...     ", "2:26"),
        ("%time ", "1:24"),
        ("%timeit -n 10 -r3 ", "1:36"),
        ("y = %time ", "1:28"),
    ],
)
def test_timed_and_pasted_code_is_checked(torchlint, magic, place):
    torchlint.write("a.ipynb", notebook(HEAD, magic + BUG))
    assert torchlint("--select", "TL130").found == [f"a.ipynb:cell 2:{place} TL130"]


def test_values_flow_across_cells():
    cells = "import torch\n%time x = torch.ones(7, 31)", "def (", PROSE, "%%time\ny = x", "y"
    source = from_bytes(Path("a.ipynb"), notebook(*cells).encode())
    found = inspect(source, Settings(), observes=True)
    [described] = found.words[found.expression_at(source.offset(5, 1, 1))]
    assert "7, 31" in described


def test_a_broken_cell_hides_nothing_else(torchlint):
    torchlint.write("a.ipynb", notebook(HEAD, "y = (1,", "2)", "(" * 200, BUG))
    assert [each.split(":")[1] + each[-6:] for each in torchlint().found] == [
        "cell 2 TL001",
        "cell 3 TL001",
        "cell 4 TL002",
        "cell 5 TL130",
    ]
    assert torchlint("--fix").status == 1
    assert "retain_graph" in torchlint.read("a.ipynb")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not valid JSON"),
        (notebook(BUGGY)[:-20], "not valid JSON"),
        ("[]", "no list of cells"),
        ('{"cells": [3]}', "cell 1 has no type"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "source of cell 1 is not text"),
    ],
)
def test_a_damaged_notebook_is_named(torchlint, text, cause):
    torchlint.write("a.ipynb", text)
    result = torchlint()
    assert result.found == ["a.ipynb:1:1 TL002"]
    assert cause in result.out


def test_a_notebook_in_another_language_is_named(torchlint):
    torchlint.write("r.ipynb", notebook("library(torch) %>% x <- {").replace('"python"', '"R"'))
    for _cold_then_cached in range(2):
        result = torchlint(form="full")
        assert result.status == 0 and "r.ipynb: skipped: the notebook's language is R" in result.err
        assert result.out == "Checked 0 files: no errors and no warnings. Skipped r.ipynb.\n"


def test_one_label_that_says_python_is_enough(torchlint):
    document = json.loads(notebook(BUGGY))
    document["metadata"] = {"language_info": {"name": "R"}, "kernelspec": {"language": "python"}}
    torchlint.write("a.ipynb", json.dumps(document))
    assert torchlint().found == ["a.ipynb:cell 1:3:18 TL130"]


def test_format_3(torchlint):
    cells = [{"cell_type": "code", "input": BUGGY.splitlines(True)}]
    torchlint.write("a.ipynb", json.dumps({"worksheets": [{"cells": cells}], "nbformat": 3}))
    assert torchlint().found == ["a.ipynb:cell 1:3:18 TL130"]


def edited(data, edits):
    return rewritten(from_bytes(Path("a.ipynb"), data.encode()), data.encode(), edits).decode()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    ("edit", "cells"),
    [
        ((0, 0, "import os\n"), ("import os\na\nb", "c")),
        ((0, 2, ""), ("b", "c")),
        ((4, 4, "d\n"), ("a\nb\nd", "c")),
        ((6, 6, "\nd"), ("a\nb", "c\nd")),
    ],
)
def test_lines_are_added_and_removed_as_jupyter_would_save_them(layout, edit, cells):
    assert edited(notebook("a\nb", "c", **layout), [edit]) == notebook(*cells, **layout)


def test_an_edit_cannot_displace_a_cell_magic_or_span_cells():
    with pytest.raises(SourceError, match="displace"):
        edited(notebook("%%time\na"), [(0, 0, "import os\n")])
    with pytest.raises(SourceError, match="several cells"):
        edited(notebook("a", "b"), [(0, 4, "")])


texts = st.text('a"\\\n\t é🔥/', max_size=8)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(texts.map("a{}".format), min_size=1, max_size=3), texts, st.data())
def test_an_edit_changes_one_cell_s_text_and_nothing_else(cells, new, draw):
    data = notebook(*cells, PROSE, **draw.draw(st.sampled_from(list(LAYOUTS.values()))))
    cell = draw.draw(st.sampled_from(from_bytes(Path("a.ipynb"), data.encode()).cells))
    old = cells[cell.number - 1]
    start, end = sorted(draw.draw(st.integers(0, len(old))) for _ in range(2))
    before = json.loads(data)
    after = json.loads(edited(data, [(cell.start + start, cell.start + end, new)]))
    del before["cells"][cell.number - 1]["source"]
    assert "".join(after["cells"][cell.number - 1].pop("source")) == old[:start] + new + old[end:]
    assert after == before
