from collections.abc import Iterator

from torchlint.facts.sizes.comments import stale_comments
from torchlint.facts.trace import Trace
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL579",
    "stale-shape-comment",
    Severity.ADVICE,
    remedy="correct the comment, or else the code",
    opt_in=True,
)
def stale_shape_comment(trace: Trace) -> Iterator[Finding]:
    """A comment gives a shape that the tensor does not have.

    The comment stands after an assignment, and is a list of sizes such as `# (B, T, C)`, or ends in
    an arrow and such a list. Its length and its numbers are checked, and so are names that are
    variables there. No other rule reads comments.

    ## Bad
    ```python
    import torch

    B, T, C = 4, 16, 32
    x = torch.rand(B, T, C)
    y = x.transpose(1, 2)  # (B, T, C)
    ```

    ## Good
    ```python
    import torch

    B, T, C = 4, 16, 32
    x = torch.rand(B, T, C)
    y = x.transpose(1, 2)  # (B, C, T)
    ```
    """
    for stale in stale_comments(trace):
        message = f"`{stale.assignment.node.text}` is {stale.shape}, not {stale.comment.text}"
        if stale.clash:
            message += f", where `{stale.clash[0]}` is {stale.clash[1]}"
        yield Finding(stale.comment, message, stale.assignment)
