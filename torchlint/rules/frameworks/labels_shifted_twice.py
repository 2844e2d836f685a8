from collections.abc import Iterator

from torchlint.facts.frameworks.transformers import shifted_labels
from torchlint.facts.trace import Trace
from torchlint.fixes.frameworks import label_with_inputs
from torchlint.rules.finding import Finding
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL812",
    "causal-labels-shifted-twice",
    Severity.WARNING,
    remedy="pass the same tokens as `input_ids` and as `labels`",
)
def labels_shifted_twice(trace: Trace) -> Iterator[Finding]:
    """The labels of a causal language model are shifted by hand, and the model shifts them again.

    It then learns to predict the token after the next one. The loss falls all the same.

    ## Bad
    ```python
    import torch
    import transformers

    config = transformers.GPT2Config(vocab_size=20, n_embd=12, n_layer=1)
    model = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(0, 20, (2, 6))
    model(tokens[:, :-1], labels=tokens[:, 1:]).loss.backward()
    ```

    ## Good
    ```python
    import torch
    import transformers

    config = transformers.GPT2Config(vocab_size=20, n_embd=12, n_layer=1)
    model = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(0, 20, (2, 6))
    model(tokens, labels=tokens).loss.backward()
    ```
    """
    for call in shifted_labels(trace):
        message = (
            "`labels` are already one token ahead of the inputs, and the model shifts them again"
        )
        yield Finding(call.node, message, call, fix=label_with_inputs(trace, call))
