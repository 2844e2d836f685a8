"""What is missing gets a stand-in, and what a stand-in causes confirms nothing."""

import pytest

from tests.confirm.subjects import found_in, marked, write
from torchlint.rules.symptom import DEVICE_ERROR, SIZE_ERROR, raises, shows

TRAINING = """
    import argparse
    import missing_tracker
    from missing_vision import datasets

    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=10**9)
    args = parser.parse_args()
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1), nn.Flatten()).cuda()
    model.load_state_dict(torch.load("weights.pt"))
    loader = torch.utils.data.DataLoader(datasets.Images(args.folder), num_workers=4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(args.epochs):
        for images, labels in loader:
            loss = F.cross_entropy(model(images.cuda()), labels.cuda())
            loss.backward()
            optimizer.step()
            missing_tracker.log(loss.item())
"""


def judged(trials, folder, text, code):
    write(folder, text)
    (subject,) = found_in(folder, code)
    return trials.judge(subject)[0]


def test_script_runs_without_its_packages_arguments_data_or_gpu(trials, tmp_path):
    found = judged(trials, tmp_path, TRAINING, "TL305")
    assert (found.verdict, found.device) == ("confirmed", "cpu")
    assert "previous step's gradients; with the fix, the symptom is gone" in found.evidence
    assert "stand-ins for the package missing_tracker" in found.evidence


def test_method_is_entered_with_stand_in_arguments(trials, tmp_path):
    text = """
        class Net(nn.Module):
            def __init__(self, in_features, num_classes):
                super().__init__()
                self.out = nn.Linear(in_features, num_classes)

            def forward(self, x, labels):
                return F.cross_entropy(self.out(x).softmax(1), labels)
    """
    found = judged(trials, tmp_path, text, "TL403")
    assert found.verdict == "confirmed"
    assert "the argument `in_features`" in found.evidence


def test_option_is_set_that_leads_to_the_line(trials, tmp_path):
    text = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--verbose", action="store_true")
        if parser.parse_args().verbose:
            scores = torch.ones(3)
            scores.clamp(max=0)
    """
    found = judged(trials, tmp_path, text, "TL116")
    assert found.verdict == "confirmed"
    assert "the option verbose=True" in found.evidence


def test_periodic_branch_is_reached_although_its_loop_is_cut(trials, tmp_path):
    text = """
        model = nn.Linear(2, 1)
        for epoch in range(3):
            for step in range(1, 10**9):
                loss = model(torch.ones(2)).sum()
                if step % 10**6 == 0:
                    print(loss.data[0])  # here
    """
    answer = trials.best(marked(tmp_path, text, raises("0-dim"))).answer
    assert answer["verdict"] == "confirmed"
    assert "the later passes of the loop" in answer["stand_ins"][0]


def test_small_file_of_the_project_is_read_from_a_copy(trials, tmp_path):
    (tmp_path / "width.txt").write_text("5")
    text = 'width = int(open("width.txt").read())\nnn.Linear(3, 1)(torch.ones(width))  # here\n'
    answer = trials.best(marked(tmp_path, text, SIZE_ERROR)).answer
    assert (answer["verdict"], answer["stand_ins"]) == ("confirmed", [])
    assert "1x5" in answer["evidence"]


def test_programs_own_fallback_comes_before_a_stand_in(trials, tmp_path):
    text = """
        try:
            from missing_package import width
        except ImportError:
            width = 3
        nn.Linear(3, 1)(torch.ones(width))  # here
    """
    answer = trials.best(marked(tmp_path, text, SIZE_ERROR)).answer
    assert (answer["verdict"], answer["stand_ins"]) == ("refuted", [])


CAUSED_BY_A_STAND_IN = {
    "a guessed image size": (
        """
        images = torch.load("images.pt")
        features = nn.Conv2d(1, 2, 3)(images).flatten(1)
        nn.Linear(2 * 26 * 26, 10)(features)  # here
        """,
        SIZE_ERROR,
    ),
    "a guessed setting": (
        """
        from missing_package import config
        nn.Linear(300, 1)(torch.ones(config.hidden_size))  # here
        """,
        SIZE_ERROR,
    ),
    "a tensor made from the model's own claim": (
        """
        x = torch.ones(2, 3) * float(open("scale.txt").read())
        y = x + 1
        nn.Linear(4, 1)(y)  # here
        """,
        SIZE_ERROR,
    ),
    "a call that a stand-in swallowed": (
        """
        from missing_package import engine
        model = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(5):
            engine.zero_grad(model)
            model(torch.ones(2)).backward()
            optimizer.step()  # here
        """,
        shows("gradients_carried"),
    ),
    "a move that could not run": (
        """
        model, x = nn.Linear(2, 1), torch.ones(2).cuda()
        model.to(open("device.txt").read())
        model(x)  # here
        """,
        DEVICE_ERROR,
    ),
}


@pytest.mark.parametrize("name", CAUSED_BY_A_STAND_IN)
def test_symptom_that_a_stand_in_may_cause_is_inconclusive(name, trials, tmp_path):
    answer = trials.best(marked(tmp_path, *CAUSED_BY_A_STAND_IN[name])).answer
    assert answer["verdict"] == "inconclusive"
    assert "a stand-in may be the cause" in answer["evidence"]


def test_line_that_ran_on_a_stand_in_is_not_refuted(trials, tmp_path):
    text = "from missing_package import loss\nloss.data[0]  # here\n"
    answer = trials.best(marked(tmp_path, text, raises("0-dim", "type"))).answer
    assert answer["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("torch.ones(2).view(3)  # here\n", "failed in another way: RuntimeError"),
        ("if torch.ones(()) < 0:\n    torch.ones(())[0]  # here\n", "was not reached"),
    ],
)
def test_inconclusive_verdict_gives_its_reason(text, reason, trials, tmp_path):
    answer = trials.best(marked(tmp_path, text, raises("0-dim"))).answer
    assert answer["verdict"] == "inconclusive"
    assert reason in answer["evidence"]
