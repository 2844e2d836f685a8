from collections.abc import Iterator

from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises
from torchlint.rules.versions.arguments import is_absent
from torchlint.rules.versions.rewrite import Rewrite, fix_by
from torchlint.rules.versions.uses import survey

_REQUIRED_SINCE = (2, 0)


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
    if any("complex" in name or "cfloat" in name for name in trace.module.mentions):
        return  # a complex signal needs no such argument
    for use in survey(trace).calls_of("torch.stft"):
        is_refused = use.version >= _REQUIRED_SINCE and is_absent(use, "return_complex")
        if use.call and is_refused and not use.is_guarded("return_complex"):
            message = "`torch.stft` of a real signal needs `return_complex` since torch 2.0"
            yield Finding(use.call, message, fix=fix_by(_as_pairs, use, "keep the pairs of reals"))


def _as_pairs(code: Rewrite) -> None:
    code.safe = False  # the signal is only presumed to be real
    code.edits.append(build.add_argument(code.call, "return_complex=True"))
    code.edits.append(build.wrap(code.call, code.spell("torch.view_as_real") + "(", ")"))
