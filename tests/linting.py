"""Lint, fix and run programs in this process."""

import contextlib
import io
import re
from pathlib import Path

from torchlint.engine.outcome import Action, Job
from torchlint.engine.perform import perform
from torchlint.engine.settings import Selection, Settings

FIXTURES = Path(__file__).parent.parent / "fixtures"
# `released/` is a project with settings of its own, and a file that does not parse.
FIXTURE_FILES = sorted(set(FIXTURES.rglob("*.py")) - set(FIXTURES.glob("released/**/*.py")))


def _outcome(path, text, codes, action):
    selections = (Selection("a test", select=tuple(codes)),) if codes else ()
    data = path.read_bytes() if text is None else text.encode()
    named = re.search(rb"# torch-version: (\d+)\.(\d+)", data)
    version = (int(named[1]), int(named[2])) if named else (2, 13)
    settings = Settings(selections, torch_version=version)
    outcome = perform(Job(path, settings, action, data=data, write=False))
    unchecked = [each.message for each in outcome.diagnostics if each.code <= "TL003"]
    assert not unchecked + outcome.errors
    return outcome


def findings(path, text=None, codes=()):
    """The findings of some rules, or of the default ones. `text` stands in for the file's own."""
    return _outcome(path, text, codes, Action.CHECK).diagnostics


def fixed(path, text=None, codes=(), unsafe=True):
    rewrite = _outcome(path, text, codes, Action.FIX_UNSAFE if unsafe else Action.FIX).rewrite
    return rewrite[1].decode() if rewrite else text or path.read_text()


def printed(text):
    """What a program prints on real torch, from a fixed seed."""
    import torch

    torch.manual_seed(0)
    with contextlib.redirect_stdout(io.StringIO()) as output, torch.enable_grad():
        exec(compile(text, "<program>", "exec"), {"__name__": "__main__"})
    return output.getvalue()


def expectations(text):
    """Each line, code and part of a message that a comment such as `# TL402 "logits"` asks for."""
    return [
        (number, code, part)
        for number, line in enumerate(text.split("\n"), 1)
        if (comment := re.search(r"  # (TL\d{3}.*)", line))
        for code, part in re.findall(r'(TL\d{3})(?: "([^"]*)")?', comment[1])
    ]


def write_settings(doc, folder):
    """The files that a rule's examples read. Each is a YAML block that starts with its name."""
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", doc, re.DOTALL):
        (folder / name).write_text(text)
