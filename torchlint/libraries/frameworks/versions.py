"""What the frameworks have removed or added, by release. A script writes the table."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

# What took the place of a keyword with no other change.
RENAMED = {
    ("transformers.TrainingArguments", "evaluation_strategy"): "eval_strategy",
    ("transformers.TrainingArguments", "no_cuda"): "use_cpu",
    ("transformers.Trainer", "tokenizer"): "processing_class",
    ("transformers.Seq2SeqTrainer", "tokenizer"): "processing_class",
}
SAME_KEYWORDS = {
    "transformers.Seq2SeqTrainingArguments": "transformers.TrainingArguments",
    "lightning.callbacks.ModelCheckpoint": "lightning.ModelCheckpoint",
}


class Change(NamedTuple):
    kind: str  # "keyword", "hook", "name" or "parameter"
    owner: str
    name: str
    release: tuple[int, int]  # that removed it, or that added a parameter

    @property
    def package(self) -> str:
        return self.owner.partition(".")[0]

    @property
    def label(self) -> str:
        return f"{self.package} {self.release[0]}.{self.release[1]}"


@cache
def changes() -> dict[tuple[str, str, str], Change]:
    found = {}
    with Path(__file__).with_suffix(".tsv").open(newline="") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            major, minor = row["added" if row["kind"] == "parameter" else "removed"].split(".")
            key = row["kind"], row["owner"], row["name"]
            found[key] = Change(*key, (int(major), int(minor)))
    return found
