from collections.abc import Iterator

from torchlint.domain.events import Event
from torchlint.domain.values import TRUE
from torchlint.facts.layers import source_of, title, written
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.recurrent import STATE_FORM, STATE_SHAPE
from torchlint.rules.finding import Finding, Step
from torchlint.rules.operands import built
from torchlint.rules.rule import Severity, rule
from torchlint.rules.symptom import raises


@rule(
    "TL566",
    "recurrent-state-mismatch",
    Severity.ERROR,
    on=(STATE_SHAPE, STATE_FORM),
    remedy="make the state (layers * directions, batch, hidden_size), or leave it out for zeros",
    symptom=raises("hidden|hx|tuple|lstm|index 1 is out", "shape", "type"),
)
def recurrent_state_mismatch(event: Event, trace: Trace) -> Iterator[Finding]:
    """The state given to a recurrent layer has the wrong shape or form.

    The state is (layers * directions, batch, hidden_size), even with `batch_first=True`. An LSTM
    takes a pair of such tensors, a GRU and an RNN just one, and a cell takes (batch, hidden_size).

    ## Bad
    ```python
    import torch

    gru = torch.nn.GRU(10, 16, num_layers=2, batch_first=True)
    gru(torch.rand(8, 5, 10), torch.zeros(8, 2, 16))
    ```

    ## Good
    ```python
    import torch

    gru = torch.nn.GRU(10, 16, num_layers=2, batch_first=True)
    gru(torch.rand(8, 5, 10), torch.zeros(2, 8, 16))
    ```
    """
    assert event.fault
    name, steps = title(event, trace), built(event, trace)
    if event.fault.kind == STATE_FORM:
        is_lstm = "LSTM" in event.op
        takes, gets = "a pair of tensors", "one tensor"
        message = f"{name} takes {takes if is_lstm else gets} as its state but gets "
        message += gets if is_lstm else "a tuple"
        remedy = "pass the pair `(h, c)`" if is_lstm else "pass the hidden state alone"
    else:
        state, expected = event.fault.facts["state"], event.fault.facts["expected"]
        message = f"{name} expects a state of shape {expected} but gets {state.shape}"
        remedy = f"give the state the shape {expected}, or leave it out for zeros"
        if event.args.get("batch_first") == TRUE and state.shape.size(0) == expected.size(1):
            message += ": `batch_first` does not apply to the state"
        if made := source_of(state, lambda tensor: tensor.shape):
            steps += (Step(made.node, f"the state gets the shape {state.shape} here"),)
    yield Finding(written(event, "hx") or event.node, message, event, steps, remedy=remedy)
