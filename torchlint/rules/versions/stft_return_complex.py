from collections.abc import Iterator

from torchlint.facts.absence import attributes_in
from torchlint.facts.trace import Trace
from torchlint.facts.versions.arguments import is_absent
from torchlint.facts.versions.uses import survey
from torchlint.fixes import build
from torchlint.fixes.versions.rewrite import Rewrite, fix_by
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises

_REQUIRED_SINCE = (2, 0)
_MAKES_COMPLEX = {
    "complex",
    "view_as_complex",
    "polar",
    "cfloat",
    "cdouble",
    "complex64",
    "complex128",
}


@file_rule(
    "TL145",
    "stft-return-complex",
    Severity.ERROR,
    remedy="pass `return_complex=True`; `torch.view_as_real` gives the old pairs of reals",
    symptom=raises("return_complex"),
)
def stft_return_complex(trace: Trace) -> Iterator[Finding]:
    """`torch.stft` of a real signal raises without `return_complex` since torch 2.0.

    Older releases gave pairs of reals in a last dimension of two. The fix keeps that layout with
    `torch.view_as_real`.

    ## Bad
    ```python
    import torch

    spectrum = torch.stft(torch.randn(64), 16, window=torch.hann_window(16))
    ```

    ## Good
    ```python
    import torch

    spectrum = torch.stft(torch.randn(64), 16, window=torch.hann_window(16), return_complex=True)
    ```
    """
    uses = survey(trace).calls_of("torch.stft")
    if uses and attributes_in(trace.module) & _MAKES_COMPLEX:
        return  # a complex signal needs no such argument
    for use in uses:
        is_refused = use.version >= _REQUIRED_SINCE and is_absent(use, "return_complex")
        if use.call and is_refused and not use.is_guarded("return_complex"):
            message = "`torch.stft` of a real signal needs `return_complex` since torch 2.0"
            yield Finding(use.call, message, fix=fix_by(_as_pairs, use, "keep the pairs of reals"))


def _as_pairs(code: Rewrite) -> None:
    code.safe = False  # the signal is only presumed to be real
    code.edits.append(build.add_argument(code.call, "return_complex=True"))
    code.edits.append(build.wrap(code.call, code.spell("torch.view_as_real") + "(", ")"))
