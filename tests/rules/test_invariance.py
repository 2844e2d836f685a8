"""Findings depend on what a program means: never on its words, nor on what is unknown."""

import ast
import functools
import random
import re

import pytest

from tests.expected import each_of, expecting_failures
from tests.linting import FIXTURE_FILES, FIXTURES, findings, printed
from tests.rules import rewording
from tests.rules.rewrites import erasures, reimported, wrapped_in_main
from torchlint.rules.registry import all_rules

CASES = FIXTURES / "cases"
# A fragment's unbound names have meaning, and a file of several is bound to the others' names.
PROGRAMS = {
    path.parent.relative_to(CASES).as_posix(): path
    for path in sorted(CASES.rglob("main.py"))
    if len(list(path.parent.glob("*.py"))) == 1 and "import torch" in path.read_text()
}
ERASURES_EACH = 6


def codes(path, text):
    return sorted(each.code for each in findings(path, text))


@pytest.mark.parametrize("path", each_of(PROGRAMS))
def test_rewrites_that_keep_the_meaning_keep_the_findings(path):
    text = path.read_text()
    rewritten = reimported(text)
    if not re.search(r"\b(exec|globals)\(", text):  # these mean something else in a function
        rewritten = wrapped_in_main(rewritten)
    assert codes(path, rewritten) == codes(path, text), rewritten


CORRECT = {name: path for name, path in PROGRAMS.items() if path.parent.name != "bug"}


@pytest.mark.parametrize("path", expecting_failures("erasures", CORRECT))
def test_hiding_a_value_or_an_effect_adds_no_finding(path):
    """Unless that finding says what it assumes of the code that does the hiding."""
    text, seed = path.read_text(), path.parent.relative_to(CASES).as_posix()
    before = set(codes(path, text))
    for erased in erasures(text, random.Random(seed), ERASURES_EACH):
        unqualified = (
            each.code
            for each in findings(path, erased)
            if not any("`opaque`" in premise.text for premise in each.assumptions)
        )
        assert set(unqualified) <= before, erased


def parses(path):
    try:
        return bool(compile(path.read_text(), path, "exec", ast.PyCF_ONLY_AST).body)
    except SyntaxError:
        return False


def shared_words(path):
    """What the other files of its program may know it by."""
    is_alone = path.parent.parent == FIXTURES
    others = () if is_alone else set(path.parent.rglob("*.*")) - {path}
    texts = (each.read_text() for each in others if each.suffix != ".pyc")
    return {word for text in texts for word in re.findall(r"\w+", text)}


# They compare the name of an argument with the keyword of torch's that it should have gone to.
ABOUT_A_WORD = {"TL111", "TL572"}


def places(path, text):
    """`text` has lost the comment that names the version of torch, which holds all the same."""
    version = "".join(re.findall(r"# torch-version: .*", path.read_text()))
    found = findings(path, text + version, all_rules().keys() - ABOUT_A_WORD)
    return sorted((each.location.line, each.code) for each in found)


@functools.lru_cache(maxsize=1)
def without_prose(path):
    text = rewording.documented(path.read_text(), re.sub(".+", "-", rewording.MISLEADING_DOCSTRING))
    return text, places(path, text)


def with_misleading_prose_and_neutral_names(path, text):
    text = rewording.renamed(text, rewording.neutral, shared_words(path))
    text = rewording.documented(text, rewording.MISLEADING_DOCSTRING)
    return rewording.commented(text, rewording.MISLEADING_COMMENT)


def with_misleading_names(path, text):
    return rewording.renamed(text, rewording.misleading, shared_words(path))


REWORDINGS = {"prose": with_misleading_prose_and_neutral_names, "names": with_misleading_names}
REWORDED = {
    f"{path.relative_to(FIXTURES).as_posix().removesuffix('/main.py')}:{kind}": (path, reword)
    for path in FIXTURE_FILES
    if parses(path)
    for kind, reword in REWORDINGS.items()
}


@pytest.mark.parametrize("case", each_of(REWORDED))
def test_other_words_give_the_same_findings(case):
    path, reword = case
    text, expected = without_prose(path)
    reworded = reword(path, text)
    assert places(path, reworded) == expected, reworded


def test_rewording_changes_the_words_and_not_the_meaning():
    text = (
        "class Counter:\n def __init__(self, start): self.total = start\n"
        " def increase(self, amount): self.total += amount; return self.total\n"
        "def twice(amount, scale=1): return Counter(amount).increase(amount) * scale\n"
        "print(twice(2, scale=10))"
    )
    for choose in (rewording.neutral, rewording.misleading):
        reworded = rewording.renamed(text, choose)
        assert not re.search(r"\b(Counter|start|total|increase|amount|twice)\b", reworded)
        assert printed(rewording.commented(reworded, rewording.MISLEADING_COMMENT)) == "40\n"
