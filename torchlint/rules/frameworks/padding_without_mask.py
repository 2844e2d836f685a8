from collections.abc import Iterator

from torchlint.facts.frameworks.transformers import unmasked_batches
from torchlint.facts.trace import Trace
from torchlint.fixes.frameworks import pass_mask
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule


@file_rule(
    "TL813",
    "padded-batch-without-mask",
    Severity.WARNING,
    remedy="pass the `attention_mask` that the tokenizer returns",
)
def padding_without_mask(trace: Trace) -> Iterator[Finding]:
    """A padded batch goes to an encoder without its attention mask.

    The model attends to the padding, so the result for a text depends on the others in its batch.

    ## Bad
    ```python
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("bert-base-uncased")
    model = transformers.AutoModel.from_pretrained("bert-base-uncased")
    batch = tokenizer(["yes", "not at all"], padding=True, return_tensors="pt")
    model(batch["input_ids"])
    ```

    ## Good
    ```python
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("bert-base-uncased")
    model = transformers.AutoModel.from_pretrained("bert-base-uncased")
    batch = tokenizer(["yes", "not at all"], padding=True, return_tensors="pt")
    model(batch["input_ids"], attention_mask=batch["attention_mask"])
    ```
    """
    for call, padding in unmasked_batches(trace):
        steps = (Step(padding.node, "the texts are padded here"),)
        message = "these tokens are padded, but the model gets no `attention_mask`"
        yield Finding(call.node, message, call, steps, pass_mask(trace, call, padding))
