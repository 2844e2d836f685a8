"""The summaries, the table of versions and the rules' claims, held against the real libraries."""

import importlib
import inspect
import runpy
import shutil
import sys
import warnings

import pytest

from tests.linting import FIXTURES, findings, fixed
from torchlint.domain.values import Const
from torchlint.libraries.frameworks.parts import WITH_PARAMETERS
from torchlint.libraries.frameworks.versions import RENAMED, changes

torch = pytest.importorskip("torch")
lightning = pytest.importorskip("lightning")
transformers = pytest.importorskip("transformers")

HOOKS = """
    prepare_data setup configure_model on_fit_start on_train_start on_train_epoch_start
    on_train_batch_start on_after_backward on_train_batch_end on_validation_start
    on_validation_epoch_start validation_step on_validation_epoch_end on_validation_end
    on_train_epoch_end on_train_end on_fit_end on_test_start test_step on_test_epoch_end on_test_end
""".split()
QUIET = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
CASES = {
    path.parent.name: path.parent
    for family in ("frameworks", "settings")
    for path in sorted(FIXTURES.glob(f"cases/{family}/*/case.toml"))
}


def recording_module(heard):
    def note(module, name):
        modes = module.kept.training, module.frozen.training
        is_step = name.endswith("_step")
        heard.append((name, modes, torch.is_grad_enabled()) if is_step else name)

    class Recording(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.kept, self.frozen = torch.nn.Linear(1, 1), torch.nn.Dropout().eval()

        def training_step(self, batch, number):
            note(self, "training_step")
            return self.kept(batch).sum()

        def configure_optimizers(self):
            heard.append("configure_optimizers")
            return torch.optim.SGD(self.parameters(), lr=0.1)

    def hook(name):
        return lambda module, *arguments, **named: note(module, name)

    for name in HOOKS:
        setattr(Recording, name, hook(name))
    Recording.validation_step = lambda module, batch, number: note(module, "validation_step")
    Recording.test_step = lambda module, batch, number: note(module, "test_step")
    torch.manual_seed(0)
    return Recording()


@pytest.mark.filterwarnings("ignore")
def test_lightning_calls_its_hooks_as_the_summary_does():
    from torchlint.summaries import lightning as summary

    loader, real, summarised = torch.utils.data.DataLoader(torch.ones(2, 1)), [], []
    trainer = lightning.Trainer(max_epochs=2, num_sanity_val_steps=0, accelerator="cpu", **QUIET)
    trained, imitated = recording_module(real), recording_module(summarised)
    trainer.fit(trained, loader, loader)
    trainer.test(trained, loader, verbose=False)
    summary.fit(trainer, imitated, None, loader, loader)
    summary.evaluate(trainer, imitated, None, loader, "test")
    assert summarised == real
    assert torch.equal(imitated.kept.weight, trained.kept.weight)


@pytest.mark.filterwarnings("ignore")
def test_transformers_trains_as_the_summary_does(tmp_path):
    from torchlint.summaries import transformers as summary

    class Weighted(transformers.Trainer):
        max_epochs = 2

        def compute_loss(self, model, inputs, **options):
            modes.append(model.training)
            return model(inputs["input"]).pow(2).sum()

    def model():
        torch.manual_seed(0)
        made = torch.nn.Linear(1, 1).eval()
        return made, torch.optim.SGD(made.parameters(), lr=0.1)

    modes, samples = [], [{"input": torch.ones(1)}]
    options = transformers.TrainingArguments(
        tmp_path, num_train_epochs=2, lr_scheduler_type="constant", max_grad_norm=0, use_cpu=True
    )
    (trained, optimizer), (imitated, other) = model(), model()
    trainer = Weighted(trained, options, train_dataset=samples, optimizers=(optimizer, None))
    trainer.train()
    summary.train(trainer, imitated, other, samples)
    assert modes == [True] * 4
    assert torch.allclose(imitated.weight, trained.weight)


def installed(dotted):
    package, *names = dotted.replace("ModelCheckpoint", "pytorch.callbacks.ModelCheckpoint").split(
        "."
    )
    found = importlib.import_module(package)
    for name in names:
        found = getattr(found, name)
    return found


def test_the_table_of_versions_agrees_with_what_is_installed():
    for kind, owner, name in changes():
        if kind in ("hook", "name"):
            assert not hasattr(installed(owner), name), (owner, name)
        else:
            is_taken = name in inspect.signature(installed(owner)).parameters
            assert is_taken == (kind == "parameter"), (owner, name)
    for (owner, old), new in RENAMED.items():
        assert ("keyword", owner, old) in changes()
        assert new in inspect.signature(installed(owner)).parameters


@pytest.mark.parametrize(
    ("pin", "count"),
    [("pytorch-lightning==1.9.5", 0), ("lightning<2", 0), ("lightning>=1.8", 1), ("numpy", 1)],
)
def test_a_removed_api_goes_by_the_pinned_release(pin, count, torchlint):
    torchlint.write("main.py", "import pytorch_lightning as pl\npl.Trainer(gpus=1)\n")
    torchlint.write("requirements.txt", pin)
    assert len(torchlint().found) == count


def outcome_of(folder, monkeypatch, capsys):
    """What a program prints, or the type of what it raises."""
    pytest.importorskip("omegaconf").OmegaConf.clear_resolvers()
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "argv", ["main.py"])
    for each in folder.glob("*.py"):
        monkeypatch.delitem(sys.modules, each.stem, raising=False)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            runpy.run_path("main.py", run_name="__main__")
    except Exception as error:
        return type(error)
    return capsys.readouterr().out


@pytest.mark.parametrize("name", [each for each in CASES if not each.startswith("hydra")])
def test_a_bug_shows_for_real_and_its_fix_ends_it(name, tmp_path, monkeypatch, capsys):
    bug, repaired = (
        shutil.copytree(CASES[name] / each, tmp_path / each) for each in ("bug", "fixed")
    )
    before = outcome_of(bug, monkeypatch, capsys)
    assert isinstance(outcome_of(repaired, monkeypatch, capsys), str)
    assert isinstance(before, str) != (
        'effect = "crash"' in (CASES[name] / "case.toml").read_text()
    )
    if any(each.fix for each in findings(bug / "main.py")):
        (bug / "main.py").write_text(fixed(bug / "main.py"))
        after = outcome_of(bug, monkeypatch, capsys)
        assert isinstance(after, str) and after != before
        assert not findings(bug / "main.py")


def test_every_activation_that_transformers_picks_by_name_keeps_the_shape(tmp_path):
    table, given = transformers.activations.ACT2FN, torch.ones(2, 6)
    for name in table:
        assert (table[name](given).shape, table[name](given).dtype) == (given.shape, given.dtype)
        assert bool(list(table[name].parameters())) == (Const(name) in WITH_PARAMETERS)
    program = (
        "import sys, torch\nfrom transformers.activations import ACT2FN\n"
        "torch.nn.Linear(8, 2)(ACT2FN[sys.argv[1]](torch.ones(2, 6)))\n"
    )
    assert [each.code for each in findings(tmp_path / "main.py", program)] == ["TL560"]
