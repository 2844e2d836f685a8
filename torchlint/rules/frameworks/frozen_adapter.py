from collections.abc import Iterator

from torchlint.facts.frameworks.transformers import backward_after, frozen_adapters
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.rules.finding import Finding, Step
from torchlint.rules.rule import Severity, file_rule
from torchlint.rules.symptom import LATER_GRAPH_ERROR
from torchlint.syntax import ir


@file_rule(
    "TL814",
    "adapter-loaded-frozen",
    Severity.WARNING,
    remedy="pass `is_trainable=True`",
    symptom=LATER_GRAPH_ERROR,
)
def frozen_adapter(trace: Trace) -> Iterator[Finding]:
    """An adapter is loaded for inference, and then trained.

    `PeftModel.from_pretrained` freezes it, and `train()` does not undo that. The backward pass
    raises, or under gradient checkpointing runs and changes nothing.

    ## Bad
    ```python
    import peft
    import torch
    import transformers

    base = transformers.AutoModelForCausalLM.from_pretrained("gpt2")
    model = peft.PeftModel.from_pretrained(base, "adapter")
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(0, 20, (2, 6))
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    ```

    ## Good
    ```python
    import peft
    import torch
    import transformers

    base = transformers.AutoModelForCausalLM.from_pretrained("gpt2")
    model = peft.PeftModel.from_pretrained(base, "adapter", is_trainable=True)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(0, 20, (2, 6))
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    ```
    """
    for load, step in frozen_adapters(trace):
        call = load.node
        is_plain = isinstance(call, ir.Call) and "is_trainable" not in load.given
        edits = (
            build.add_argument(call, "is_trainable=True")
            if is_plain and isinstance(call, ir.Call)
            else None
        )
        steps = (Step(step.node, "it is trained here"),)
        fix = build.make_fix("load it for training", edits, safe=False)
        yield Finding(
            call,
            "this adapter is loaded frozen, so nothing in it can train",
            load,
            steps,
            fix,
            grounds=backward_after(trace, load),
        )
