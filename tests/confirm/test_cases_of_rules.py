"""Cases whose symptom is not the usual one of their rule."""

import pytest

from tests.confirm.subjects import found_in, write

SET_UP = "import numpy as np\nmodel, x = nn.Linear(3, 3), torch.randn(4, 3)\n"
CONFIRMED = {
    "TL232 no flag": "model(x).sum().backward()\nprint(x.grad.sum())",
    "TL240 reduction": "np.mean(model(x))",
    "TL301 NumPy": 'best = "inf"\nprint(np.ones(1).sum() < best)',
    "TL305 closure": """
optimizer = torch.optim.LBFGS(model.parameters())
def closure():
    loss = model(x).pow(2).sum()
    loss.backward()
    return loss
for _ in range(5):
    optimizer.zero_grad()
    optimizer.step(closure)
""",
    "TL401 product": "print(x * nn.GRU(3, 3)(x))",
    "TL401 packed": "model(nn.utils.rnn.pack_padded_sequence(torch.randn(2, 2, 3), [2, 2]))",
    "TL424 constructor": """
class Net(nn.Module):
    def __int__(self):
        super().__init__()
        self.out = nn.Linear(3, 3)
    def forward(self, x):
        return self.out(x)
Net()(x)
""",
    "TL606 optimizer": 'torch.optim.SGD(model.parameters()).load_state_dict("state.pt")',
}
# These are true, and the run raises nothing.
UNSEEN = {
    "TL314 one group": """
weights = model.parameters()
list(weights)
torch.optim.SGD([{"params": weights}, {"params": [torch.ones(1, requires_grad=True)]}])
""",
    "TL401 comparison": "print(x.max(1) == torch.ones(4))",
    "TL607 no use": "model = model.load_state_dict(model.state_dict())",
}


@pytest.mark.parametrize("name", [*CONFIRMED, *UNSEEN])
def test_true_finding_is_not_refuted(name, tmp_path, trials):
    write(tmp_path, SET_UP + (CONFIRMED | UNSEEN)[name] + "\n")
    (subject,) = found_in(tmp_path, name[:5])
    answer = trials.best(subject).answer
    assert answer["verdict"] == ("inconclusive" if name in UNSEEN else "confirmed"), answer
