"""Findings in Lightning and Transformers code whose usual fix would raise or repair nothing."""

import pytest

from tests.linting import findings, fixed

SET_UP = """\
import lightning as L
import torch
from lightning.pytorch.callbacks import EarlyStopping
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer, TrainingArguments

tok, ids = AutoTokenizer.from_pretrained("bert-base-uncased"), torch.randint(0, 7, (2, 6))

class Base(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(4, 1)
    def training_step(self, batch, number):
        loss = self.net(batch).pow(2).mean()
        self.log("train_loss", loss)
        return loss
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

def fit(task, *callbacks):
    trainer = L.Trainer(max_epochs=2, callbacks=list(callbacks))
    trainer.fit(task, torch.utils.data.DataLoader(torch.randn(16, 4), batch_size=8))
    return trainer
"""
NO_FIX = {
    "TL801 made a number": """
class T(Base):
    def training_step(self, batch, number):
        loss = self.net(batch).pow(2).mean()
        loss = loss.item()
        self.log("loss", loss)
fit(T())
""",
    "TL801 not reduced": """
class T(Base):
    def training_step(self, batch, number):
        loss = self.net(batch).pow(2)
        self.log("loss", loss.mean())
fit(T())
""",
    "TL801 deleted": """
class T(Base):
    def training_step(self, batch, number):
        loss = self.net(batch).pow(2).mean()
        self.log("loss", loss)
        del loss
fit(T())
""",
    "TL801 two candidates": """
class T(Base):
    def training_step(self, batch, number):
        out = self.net(batch)
        loss = out.pow(2).mean()
        mae = out.abs().mean()
        self.log_dict({"loss": loss, "mae": mae})
fit(T())
""",
    "TL802 right for another model": """
KEY = "trn_loss"
class T(Base):
    def training_step(self, batch, number):
        loss = self.net(batch).pow(2).mean()
        self.log("trn_loss", loss)
        return loss
fit(T(), EarlyStopping(KEY))
fit(Base(), EarlyStopping(KEY))
""",
    "TL803 also a loss": """
def watch(key):
    return EarlyStopping(key)
print(watch("val_acc").mode, watch("val_loss").mode)
""",
    "TL805 global": """
task = Base()
fit(task).save_checkpoint("a.ckpt")
def restore():
    task.load_from_checkpoint("a.ckpt")
restore()
""",
    "TL805 not read again": """
fit(Base()).save_checkpoint("a.ckpt")
def restore(task):
    task.load_from_checkpoint("a.ckpt")
t = Base()
restore(t)
""",
    "TL805 builtin shadowed": """
task = Base()
fit(task).save_checkpoint("a.ckpt")
def restore(task, type):
    return task.load_from_checkpoint(f"{type}.ckpt")
restore(task, "a")
""",
    "TL807 both keywords": """
TrainingArguments("o", evaluation_strategy="no", eval_strategy="no")
""",
    "TL812 also no labels": """
m = AutoModelForCausalLM.from_pretrained("gpt2")
def run(x, y=None):
    return m(x, labels=y)[0]
run(ids[:, :-1], ids[:, 1:]).backward()
print(run(ids)[:, -1].shape)
""",
    "TL813 dict of the tokens alone": """
m = AutoModel.from_pretrained("bert-base-uncased")
b = {"input_ids": tok(["a", "a b"], padding=True, return_tensors="pt")["input_ids"]}
m(b["input_ids"])
""",
    "TL813 attribute of another object": """
class P:
    def __init__(self):
        self.m = AutoModel.from_pretrained("bert-base-uncased")
        self.input_ids = tok(["a", "a b"], padding=True, return_tensors="pt").input_ids
    def run(self):
        return self.m(self.input_ids)
P().run()
""",
    "TL813 mask not asked for": """
m = AutoModel.from_pretrained("bert-base-uncased")
b = tok(["a", "a b"], padding=True, return_tensors="pt", return_attention_mask=False)
m(b["input_ids"])
""",
}


@pytest.mark.parametrize("name", NO_FIX)
def test_finding_has_no_fix(name, tmp_path):
    found = findings(tmp_path / "train.py", SET_UP + NO_FIX[name], [name[:5]])
    assert {each.fix for each in found} == {None}


def test_loss_takes_the_place_of_a_bare_return(tmp_path):
    text = (
        SET_UP
        + """
class T(Base):
    def training_step(self, batch, number):
        loss = self.net(batch).pow(2).mean()
        self.log("loss", loss)
        return
fit(T())
"""
    )
    after = fixed(tmp_path / "train.py", text, ["TL801"])
    assert after == text.replace("return\n", "return loss\n")


def test_monitor_gets_no_key_that_only_a_test_logs(tmp_path):
    text = """
class T(Base):
    def test_step(self, batch, number):
        self.log("test_loss", self.net(batch).mean())
fit(T(), EarlyStopping("tst_loss"))
"""
    assert 'EarlyStopping("train_loss")' in fixed(tmp_path / "train.py", SET_UP + text, ["TL802"])
