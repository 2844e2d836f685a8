from collections.abc import Iterator
from dataclasses import replace

from torchlint.facts.trace import Trace
from torchlint.facts.versions.arguments import argument_for, signed_calls
from torchlint.facts.versions.guards import tests_versions
from torchlint.facts.versions.uses import Use, survey
from torchlint.fixes import build
from torchlint.fixes.effects import has_no_effect
from torchlint.fixes.versions.arguments import former_keyword
from torchlint.libraries.pytorch.versions.status import nearest
from torchlint.libraries.pytorch.versions.table import Entry, label, newest
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.rules.versions.wording import shown
from torchlint.syntax import ir

_HAVE_OWN_RULES = ("retain_variables", "async")
_NEVER_MATTERED = ("verbose", "data_source")  # to what is computed


@file_rule(
    "TL136",
    "unknown-keyword",
    Severity.ERROR,
    remedy="correct or remove the keyword",
    symptom=raises("keyword|combination of arguments"),
)
def unknown_keyword(trace: Trace) -> Iterator[Finding]:
    """A keyword argument that the target version of torch does not take.

    It may be misspelt, removed (the schedulers' `verbose` went in 2.7) or newer than the target.
    Keywords in a `**` dictionary count too, where all its keys are known.

    ## Bad
    ```python
    from torch import nn

    layer = nn.Conv2d(3, 16, kernel_size=3, strides=2)
    ```

    ## Good
    ```python
    from torch import nn

    layer = nn.Conv2d(3, 16, kernel_size=3, stride=2)
    ```
    """
    for use, call, entry in signed_calls(trace):
        for argument in call.arguments:
            keyword = argument.keyword
            if not keyword or entry.takes(keyword, use.version) or keyword in _HAVE_OWN_RULES:
                continue
            if not use.is_guarded(keyword) and (finding := _explain(use, call, entry, keyword)):
                yield finding
        yield from _in_dictionaries(use, call, entry, trace)


def _in_dictionaries(use: Use, call: ir.Call, entry: Entry, trace: Trace) -> Iterator[Finding]:
    star = next((each for each in call.arguments if each.star == "**"), None)
    if star is None:
        return
    for keyword, passed in survey(trace).unpacked_keywords(call).items():
        if entry.takes(keyword, use.version) or use.is_guarded(keyword):
            continue
        # Where the file tests the version, that may be what fills the dictionary.
        if tests_versions(trace.module):
            continue
        if finding := _explain(use, call, entry, keyword):
            written = passed.node or getattr(passed.value, "node", None)
            is_elsewhere = written and not call.contains(written)
            steps = (Step(written, f"`{keyword}` is set here"),) if written and is_elsewhere else ()
            yield replace(finding, node=star, steps=steps)


def _explain(use: Use, call: ir.Call, entry: Entry, keyword: str) -> Finding | None:
    argument, callee = call.keyword(keyword), shown(use)
    node = argument or call
    if former := former_keyword(use, keyword):
        advice, fix = former
        message = f"{callee} no longer takes `{keyword}`; {advice}"
        return Finding(node, message, fix=fix if argument else None, remedy=advice)
    added, removed = entry.keyword_changes(keyword, use.version)
    if added:
        needs = f"needs torch {label(added)}, but the target is {label(use.version)}"
        return Finding(
            node,
            f"`{keyword}` of {callee} {needs}",
            remedy="require a newer torch, or do without the keyword",
        )
    if removed:
        fix = None
        if argument and keyword in _NEVER_MATTERED and has_no_effect(argument):
            edits = build.remove_argument(call, argument)
            fix = build.make_fix(f"remove `{keyword}`", edits, safe=True)
        message = f"{callee} no longer takes `{keyword}`, since torch {label(removed)}"
        return Finding(
            node, message, fix=fix, remedy="remove the keyword, and check what took its place"
        )
    if use.version > newest():
        return None
    message, fix = f"{callee} takes no `{keyword}`", None
    names = {name for each in entry.overloads(use.version) for name in each.names}
    if meant := nearest(keyword, (name for name in names if not argument_for(use, name))):
        message += f"; did you mean `{meant}`?"
        if argument and sum(keyword in name.split("_") for name in names) < 2:
            edits = build.rename_keyword(argument, meant)
            fix = build.make_fix(f"rename to `{meant}`", edits, safe=False)
    return Finding(node, message, fix=fix)
