"""Every code that torchlint reports: the rules, and its own TL0xx."""

import inspect
from functools import cache

from torchlint.engine import diagnostic
from torchlint.engine.diagnostic import Diagnostic, Location
from torchlint.rules.registry import all_rules
from torchlint.rules.rule import Rule, Severity


def _own(code: str, name: str, remedy: str, doc: str, severity: Severity = Severity.ERROR) -> Rule:
    """The engine reports these codes itself, so they have nothing to check in a trace."""
    opt_in = code not in diagnostic.NOT_CHECKED
    return Rule(code, name, severity, remedy, inspect.cleandoc(doc), lambda trace: (), opt_in)


OWN_RULES = (
    _own(
        diagnostic.SYNTAX_ERROR,
        "syntax-error",
        "correct the syntax; until then this code is not checked",
        """The file, or a cell of a notebook, is not valid Python 3.

        Nothing else in that file or cell is checked. IPython magics, shell lines, `async=` as a
        keyword argument, and syntax newer than the Python that runs torchlint are all accepted.

        A file of the project that is imported, and is not itself among the files being checked,
        is reported at the import.

        `--select` leaves this code on, so that a file that was not checked never looks clean.
        Turn it off by name, as in `--ignore TL001`, or exclude the file.

        ## Bad

        ```python
        print "loss:", 0.5
        ```

        ## Good

        ```python
        print("loss:", 0.5)
        ```
        """,
    ),
    _own(
        diagnostic.UNREADABLE,
        "unreadable-file",
        "remove the cause, or exclude the file; until then this code is not checked",
        """The file cannot be read, or is past a limit on size or nesting.

        The message gives the cause: no permission, bytes that are not valid in the file's
        encoding, a notebook that is not valid JSON, or generated code so large or deep that
        parsing it would crash or stall. The other files are still checked. Such a file is reported
        at an import of it too, unless it is itself among the files being checked.

        `--select` leaves this code on, so that a file that was not checked never looks clean.
        Turn it off by name, as in `--ignore TL002`, or exclude the file.
        """,
    ),
    _own(
        diagnostic.ANALYSIS_FAILED,
        "analysis-failed",
        "report this bug in torchlint, with the traceback that TORCHLINT_TRACEBACK=1 prints",
        """torchlint itself failed on this file, so findings may be missing.

        The message names what failed: the analysis, one rule, or a fix. When one rule fails the
        others still report, and a fix that would break the file is not made. The exit status
        is 2.

        This code cannot be turned off. Until the bug is mended, ignore the rule that the message
        names, or exclude the file.
        """,
    ),
    _own(
        diagnostic.UNUSED_NOQA,
        "unused-noqa",
        "remove the code from the comment",
        """A `# noqa` comment names a torchlint code that is not reported there.

        A stale comment hides the next real finding on its line. Codes of other tools, codes that
        are turned off, and a bare `# noqa` are left alone. The fix is safe.

        ## Bad

        ```python
        import torch

        x = torch.ones(2, requires_grad=True)
        x.sum().backward(retain_graph=True)  # noqa: TL130
        ```

        ## Good

        ```python
        import torch

        x = torch.ones(2, requires_grad=True)
        x.sum().backward(retain_graph=True)
        ```
        """,
        Severity.ADVICE,
    ),
)


@cache
def catalog() -> dict[str, Rule]:
    return {rule.code: rule for rule in OWN_RULES} | all_rules()


def diagnose(code: str, message: str, location: Location) -> Diagnostic:
    rule = catalog()[code]
    severity = rule.severity.value
    return Diagnostic(code, rule.name, severity, message, rule.remedy, location, doc=rule.doc)
