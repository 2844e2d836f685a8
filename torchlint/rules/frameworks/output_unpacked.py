from collections.abc import Iterator

from torchlint.facts.frameworks.transformers import unpacked_outputs
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding
from torchlint.rules.quoting import quoted
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import raises_later
from torchlint.syntax import ir


@file_rule(
    "TL810",
    "model-output-unpacked",
    Severity.WARNING,
    remedy="read its fields, such as `.loss` and `.logits`, or slice it first with `[:2]`",
    symptom=raises_later("'str' object|not str|values to unpack"),
)
def output_unpacked(trace: Trace) -> Iterator[Finding]:
    """The output of a Transformers model is unpacked, which gives the names of its fields.

    A `ModelOutput` is a dict. The variables get strings, and the first use of one raises.

    ## Bad
    ```python
    import torch
    import transformers

    config = transformers.BertConfig(vocab_size=20, hidden_size=12, num_hidden_layers=1)
    model = transformers.BertForSequenceClassification(config)
    tokens = torch.randint(0, 20, (2, 6))
    loss, logits = model(tokens, labels=torch.tensor([0, 1]))
    loss.backward()
    ```

    ## Good
    ```python
    import torch
    import transformers

    config = transformers.BertConfig(vocab_size=20, hidden_size=12, num_hidden_layers=1)
    model = transformers.BertForSequenceClassification(config)
    tokens = torch.randint(0, 20, (2, 6))
    loss, logits = model(tokens, labels=torch.tensor([0, 1]))[:2]
    loss.backward()
    ```
    """
    for call, names in unpacked_outputs(trace):
        is_plain = not any(isinstance(each, ir.Starred) for each in names.items)
        edits = build.append(call.node, f"[:{len(names.items) if is_plain else ''}]")
        first = quoted(names.items[0], "each variable")
        message = f"unpacking a `ModelOutput` gives its keys, so {first} is a string"
        yield Finding(call.node, message, call, fix=build.make_fix("slice it", edits, safe=False))
