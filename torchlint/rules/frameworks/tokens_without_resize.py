from collections.abc import Iterator

from torchlint.facts.frameworks.transformers import tokens_without_rows
from torchlint.facts.trace import Trace
from torchlint.fixes.frameworks import resize_embeddings
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later


@file_rule(
    "TL811",
    "tokens-added-without-resize",
    Severity.WARNING,
    remedy="call `model.resize_token_embeddings(len(tokenizer))` after adding them",
    symptom=raises_later("index out of range in self|device-side assert", "value"),
)
def tokens_without_resize(trace: Trace) -> Iterator[Finding]:
    """Tokens are added to a tokenizer, and the model gets no embeddings for them.

    The first batch with such a token raises an index error, or a device-side assert on a GPU. Plain
    words and the usual special tokens are taken to exist already.

    ## Bad
    ```python
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("bert-base-uncased")
    model = transformers.AutoModel.from_pretrained("bert-base-uncased")
    tokenizer.add_tokens(["<name>"])
    model(**tokenizer("a <name>", return_tensors="pt"))
    ```

    ## Good
    ```python
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("bert-base-uncased")
    model = transformers.AutoModel.from_pretrained("bert-base-uncased")
    tokenizer.add_tokens(["<name>"])
    model.resize_token_embeddings(len(tokenizer))
    model(**tokenizer("a <name>", return_tensors="pt"))
    ```
    """
    for addition, call, token in tokens_without_rows(trace):
        message = (
            f"`{token}` is added to the tokenizer, but the model's embeddings are never resized"
        )
        steps = (Step(call.node, "the model runs here"),)
        yield Finding(
            addition.node, message, addition, steps, resize_embeddings(trace, addition, call)
        )
