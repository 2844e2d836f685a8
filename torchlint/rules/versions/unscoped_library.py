from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.facts.versions.uses import survey
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.versions.wording import shown
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

_HAS_SCOPED_LIBRARY = (2, 3)


@file_rule(
    "TL953",
    "unscoped-library",
    Severity.ADVICE,
    remedy="use `with torch.library._scoped_library(...)`",
    opt_in=True,
)
def unscoped_library(trace: Trace) -> Iterator[Finding]:
    """A `torch.library.Library` made in a test.

    Its operators stay registered until the object is collected, so they can leak into the tests
    that run next. A file counts as a test if its name starts with `test` or ends with `_test`, and
    so does a function whose name starts with `test`.

    ## Bad
    ```python
    import torch

    def test_schema():
        library = torch.library.Library("example", "DEF")
        library.define("twice(Tensor x) -> Tensor")
    ```

    ## Good
    ```python
    import torch

    def test_schema():
        with torch.library._scoped_library("example", "DEF") as library:
            library.define("twice(Tensor x) -> Tensor")
    ```
    """
    stem = trace.module.source.path.stem
    for use in survey(trace).calls_of("torch.library.Library"):
        around = ancestors(trace.module, use.node)
        names = [stem, *(each.name for each in around if isinstance(each, ir.Function))]
        in_test = stem.endswith("_test") or any(name.startswith("test") for name in names)
        if in_test and use.version >= _HAS_SCOPED_LIBRARY:
            yield Finding(use.node, f"{shown(use)} can outlive the test that makes it")
