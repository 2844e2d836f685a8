"""Lint and fix a text in this process, with the version rules alone."""

import warnings
from pathlib import Path
from textwrap import dedent

from torchlint.engine.outcome import Action, Job
from torchlint.engine.perform import perform
from torchlint.engine.settings import Selection, Settings
from torchlint.libraries.pytorch.target import parse_version

DEFAULT = ("TL13", "TL14")
EVERY = (*DEFAULT, "TL95")


def _outcome(text, version, select, action):
    settings = Settings((Selection("test", select),), torch_version=parse_version(version))
    job = Job(Path("example.py"), settings, action, data=text.encode(), write=False)
    outcome = perform(job)
    assert [each.message for each in outcome.diagnostics if each.code < "TL1"] == []
    return outcome


def findings(text, version="2.13", select=DEFAULT):
    """Each as `CODE message`."""
    outcome = _outcome(dedent(text), version, select, Action.CHECK)
    return [f"{each.code} {each.message}" for each in outcome.diagnostics]


def migrated(text, version="2.13", select=DEFAULT, action=Action.FIX_UNSAFE):
    outcome = _outcome(dedent(text), version, select, action)
    return outcome.rewrite[1].decode() if outcome.rewrite else dedent(text)


def run(program):
    """The variables that a program leaves. Any warning is an error."""
    variables = {"__name__": "example"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        exec(program, variables)
    return variables
