"""Each rule's symptom shows on the bad example of its page, and not on the good one."""

import re

import pytest

from tests.confirm.subjects import edits_between, found_in
from tests.linting import write_settings
from torchlint.engine.catalog import catalog
from torchlint.rules.symptom import ANY_EXCEPTION

OBSERVABLE = [rule for rule in catalog().values() if rule.symptom]
# What to add to the examples that only define something.
USES = {
    "wrong-gradient-count": "Reverse.apply(torch.ones((), requires_grad=True), 2).backward()",
    "misspelt-method": "Doubler()(1)",
    "reduction-without-keepdim": "normalise(torch.rand(3, 3))",
    "batch-first-confusion": "import torch\nForecaster()(torch.rand(3, 5, 4))",
}
# These need a package, a file, a trainer or an older torch, or become another rule's once used.
INCOMPLETE = {
    "adapter-loaded-frozen",
    "override-lacks-argument",
    "tokens-added-without-resize",
    "layer-size-assumed",
    "legacy-constructor-on-element",
    "optimizer-state-on-cpu",
    "pretrained-flag",
    "sample-not-collatable",
    "table-values-not-cast",
    "too-new-api",
    "transform-not-instantiated",
    "wrong-image-type",
}
FACTS = {"type", "shape", "dtype", "device", "graph", "value", "ranks"}


def example(rule, heading):
    code = re.search(rf"## {heading}\s+```python\n(.*?)```", rule.doc, re.DOTALL)[1]
    return f"{code}{USES.get(rule.name, '')}\n"


def test_symptoms_are_well_formed():
    pytest.importorskip("torch")
    from torchlint.confirm.child.probes import PROBES

    for symptom in (each for rule in OBSERVABLE for each in rule.symptom.alternatives):
        assert symptom.probe in PROBES
        assert set(symptom.about) <= FACTS
        assert all(re.compile(pattern) for pattern in symptom.options)


def test_every_error_names_its_exception():
    assert [rule.code for rule in OBSERVABLE if rule.symptom is ANY_EXCEPTION] == []


@pytest.mark.parametrize(
    "rule", [each for each in OBSERVABLE if each.name not in INCOMPLETE], ids=lambda rule: rule.name
)
def test_symptom_shows_on_the_bad_example_only(rule, trials, tmp_path):
    path = tmp_path / "main.py"
    path.write_text(example(rule, "Bad"))
    write_settings(rule.doc, tmp_path)
    subject = found_in(tmp_path, rule.code)[0]
    answer = trials.best(subject).answer
    assert answer["verdict"] == "confirmed", answer["evidence"]
    if rule.symptom.probe != "raises":  # where there is no exception, it has nothing to misjudge
        control = trials.best(subject, edits_between(path, example(rule, "Good"))).answer
        assert control["verdict"] != "confirmed", control["evidence"]
