"""Files as people save them: found at the right place, and fixed without touching another byte."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.command import BUG, BUGGY, HEAD
from torchlint.syntax.encoding import replaced
from torchlint.syntax.parsing import parse
from torchlint.syntax.reading import from_bytes, from_text, rewritten
from torchlint.syntax.source import SourceError

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def around(text):
    return HEAD + text + BUG


def declared(encoding, word):
    return f"# -*- coding: {encoding} -*-\n{HEAD}s = '{word}'; {BUG}"


SAVED = {
    "bom": (BUGGY, "utf-8-sig", "3:18"),
    "utf-16": (BUGGY.replace("\n", "\r\n"), "utf-16", "3:18"),
    "utf-32": (BUGGY, "utf-32", "3:18"),
    "crlf": (BUGGY.replace("\n", "\r\n"), "utf-8", "3:18"),
    "cr": (BUGGY.replace("\n", "\r"), "utf-8", "3:18"),
    "mixed ends": (BUGGY.replace("\n", "\r\n", 1), "utf-8", "3:18"),
    "no final newline": (BUGGY.rstrip(), "utf-8", "3:18"),
    "latin-1": (declared("latin-1", "café"), "latin-1", "4:30"),
    "gbk": (declared("gbk", "损失"), "gbk", "4:28"),
    "cp1251": (declared("cp1251", "потери"), "cp1251", "4:32"),
    "cookie and cr": ("#!é\r" + declared("latin-1", "é").replace("\n", "\r"), "latin-1", "5:27"),
    "wide text": (f"{HEAD}s = '损失🔥'; {BUG}", "utf-8", "3:29"),
    "tabs": (f"{HEAD}if x is not None:\n\t{BUG}", "utf-8", "4:19"),
    "form feed": (around("\f\n"), "utf-8", "4:18"),
    "line separator": (around("s = 'a\u2028b'\n"), "utf-8", "4:18"),
    "spaced except": (around("try:\n    pass\nexcept OSError :\n    pass\n"), "utf-8", "7:18"),
    "continuation": (around("n = 1 + \\\n    2\n"), "utf-8", "5:18"),
    "new syntax": (around("type Pair[T] = tuple[T, T]\ns = t'{x}'\n"), "utf-8", "5:18"),
    "exported magics": (around("%matplotlib inline\n!pip list\n"), "utf-8", "5:18"),
    "400 terms": (around("n = " + " + ".join(["1"] * 400) + "\n"), "utf-8", "4:18"),
    "400 branches": (
        around("def f(n):\n  if n: pass\n" + "  elif n: pass\n" * 400),
        "utf-8",
        "405:18",
    ),
}


@pytest.mark.parametrize(("text", "encoding", "place"), SAVED.values(), ids=SAVED)
def test_found_and_fixed(torchlint, text, encoding, place):
    path = torchlint.write("name with spaces é.py", text.encode(encoding))
    assert torchlint("--select", "TL130").found == [f"{path.name}:{place} TL130"]
    assert torchlint("--select", "TL130", "--fix").status == 0
    assert path.read_bytes() == text.replace("retain_variables", "retain_graph").encode(encoding)


def test_bytes_that_do_not_round_trip_are_kept(torchlint):
    twin = b"\x87\x90"  # cp932 writes this character as 81 e0
    data = b"# coding: cp932\n# " + twin + b"\n" + BUGGY.encode()
    path = torchlint.write("a.py", data)
    torchlint("--fix")
    assert path.read_bytes() == data.replace(b"retain_variables", b"retain_graph")


def test_async_keyword_is_masked_but_strings_are_not(torchlint):
    torchlint.write(
        "a.py", HEAD + "s = 'async=1'\nasync def f(t):\n    return t.cuda(async=True)\n"
    )
    torchlint("--fix", "--select", "TL131")
    assert torchlint.read("a.py").endswith(
        "'async=1'\nasync def f(t):\n    return t.cuda(non_blocking=True)\n"
    )


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"x = 1\n# caf\xe9\n", "1:1: TL002 not checked: byte 0xe9 on line 2 is not valid utf-8"),
        (b"# coding: klingon\n", "1:1: TL002 not checked: unknown encoding"),
        (b"# coding: hex\n", "1:1: TL002 not checked: `hex` is not an encoding of text"),
        (b"x = 1\n\0\0", "1:1: TL002 not checked: line 2 holds NUL bytes"),
        (b"x = 1\nprint 'x'\n", "2:1: TL001 syntax error: Missing parentheses"),
        (b"x = 1\ny = 'open\n", "2:5: TL001 syntax error: unterminated string"),
        (b"x = 1\ny = (\nz = 2\n", "2:5: TL001 syntax error: '(' was never closed"),
        (b"s = t'{x}'\na = 1\nb = 2\nc = = 3\n", "4:"),
    ],
)
def test_a_bad_file_is_named_and_its_neighbour_is_checked(torchlint, data, expected):
    torchlint.write("bad.py", data)
    torchlint.write("good.py")
    result = torchlint("--fix", "--diff")
    assert result.err.startswith(f"bad.py:{expected}")
    assert "+x.sum().backward(retain_graph=True)" in result.out
    assert torchlint().found[1:] == ["good.py:3:18 TL130"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("a.py", "x = 1\n"), ("a.py", "# é\n"), ("a.ipynb", "{}"), ("torchlint.toml", "src = []")],
)
def test_utf_16_without_a_mark_is_told_what_to_do(torchlint, name, text, encoding):
    torchlint.write(name, text.encode(encoding))
    result = torchlint()
    assert result.status != 0
    assert "UTF-16 without a byte order mark; save it as UTF-8" in result.out + result.err


def test_valid_python_is_never_masked():
    text = "s = '''\n%time x\n!ls\n'''\nn = (5\n%2\n!= 1)\n"
    source = from_text(Path("a.py"), text)
    parse(source)
    assert source.code == text


lines = st.lists(st.tuples(st.text("ab é损\f", max_size=4), st.sampled_from(["\n", "\r\n", "\r"])))


@seeded
@given(lines, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.data())
def test_an_edit_changes_only_its_own_bytes(lines, encoding, draw):
    stored = [f"#{line}{end}" for line, end in lines] + ["#"]
    data = "".join(stored).encode(encoding)
    source = from_bytes(Path("a.py"), data)
    row = draw.draw(st.integers(0, len(stored) - 1))
    start, end = source.line_span(source.line_starts[row])
    stored[row] = "#new" + stored[row][end - start :]
    assert rewritten(source, data, [(start, end, "#new")]) == "".join(stored).encode(encoding)


@seeded
@given(lines, st.data())
def test_any_edits_read_back_as_made(lines, draw):
    data = "".join(f"#{line}{end}" for line, end in lines).encode()
    source = from_bytes(Path("a.py"), data)
    cuts = sorted(draw.draw(st.sets(st.integers(0, len(source.text)), max_size=6)))
    texts = st.sampled_from(["x", "x\ny", "损"])
    edits = [(a, b, draw.draw(texts)) for a, b in zip(cuts[::2], cuts[1::2], strict=False)]
    assert from_bytes(source.path, rewritten(source, data, edits)).text == replaced(
        source.text, edits
    )


def test_new_lines_end_as_the_file_s_do():
    source = from_bytes(Path("a.py"), b"a\r\nb")
    assert rewritten(source, b"a\r\nb", [(0, 0, "c\n"), (3, 3, "\nd")]) == b"c\r\na\r\nb\r\nd"


FRAGMENTS = [
    *"()[]{}'\"#\\\n\r\t\f %!?=:,;.@",
    *["x", "if x:", "    ", "async", "%time ", "%%time", "f'", "'''", "lambda", "1", "é", "elif"],
]


@seeded
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join).map(str.encode) | st.binary())
def test_any_bytes_parse_or_are_refused(data):
    try:
        source = from_bytes(Path("a.py"), data)
        parse(source)
    except SourceError as error:
        assert str(error)
    else:
        assert len(source.code) == len(source.text)
