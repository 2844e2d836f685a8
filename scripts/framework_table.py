"""Write the table of what Lightning, Transformers, Accelerate and PEFT have removed or changed.

    framework_table.py FOLDER

It downloads the first release of each minor version into FOLDER, and reads the wheels' source
without running it.
"""

import ast
import re
import subprocess
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

TABLE = Path(__file__).parent.parent / "torchlint/libraries/frameworks/versions.tsv"
# For each package: its distribution, its oldest release in the table, and the files to read.
PACKAGES = {
    "lightning": (
        "pytorch-lightning",
        (1, 2),
        "trainer/trainer core/lightning core/module core/hooks callbacks/model_checkpoint",
    ),
    "transformers": (
        "transformers",
        (4, 18),
        "trainer trainer_seq2seq training_args training_args_seq2seq optimization",
    ),
    "accelerate": ("accelerate", (0, 15), "accelerator"),
    "peft": ("peft", (0, 2), "__init__"),
}
CONSTRUCTED = {"Trainer", "Seq2SeqTrainer", "TrainingArguments", "ModelCheckpoint", "Accelerator"}
WITH_HOOKS = {"LightningModule", "ModelHooks", "DataHooks", "CheckpointHooks"}
OVERRIDDEN = {"compute_loss", "training_step", "log"}  # the trainer passes all their parameters
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")

Minor = tuple[int, int]


def releases(distribution: str, oldest: Minor) -> dict[Minor, str]:
    command = [sys.executable, "-m", "pip", "index", "versions", distribution]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    found = re.findall(r" (\d+)\.(\d+)\.(\d+)(?=,|$)", listed, re.MULTILINE)
    numbers = sorted((tuple(map(int, each)) for each in found), reverse=True)
    first = {each[:2]: ".".join(map(str, each)) for each in numbers if each[:2] >= oldest}
    return dict(sorted(first.items()))


def wheel(folder: Path, distribution: str, version: str) -> Path:
    place = folder / f"{distribution}-{version}"
    if not any(place.glob("*.whl")):
        options = ("--no-deps", "--only-binary", ":all:", "--ignore-requires-python", "-d", place)
        subprocess.run([*PIP, "download", *options, f"{distribution}=={version}"], check=True)
    return next(place.glob("*.whl"))


def parameters(function: ast.FunctionDef) -> list[str]:
    return [each.arg for each in (*function.args.args[1:], *function.args.kwonlyargs)]


def of_class(package: str, cls: ast.ClassDef) -> Iterator[tuple[str, str, str]]:
    owner = f"{package}.{cls.name}"
    for each in cls.body:
        is_function = isinstance(each, ast.FunctionDef)
        if cls.name in CONSTRUCTED and isinstance(each, ast.AnnAssign):
            yield "keyword", owner, each.target.id
        elif is_function and cls.name in CONSTRUCTED and each.name == "__init__":
            yield from (("keyword", owner, name) for name in parameters(each))
            for text in ast.walk(ast.Module(each.decorator_list, [])):  # `@deprecate_kwarg("old")`
                if isinstance(text, ast.Call) and text.args:
                    yield "keyword", owner, text.args[0].value
        elif is_function and cls.name in WITH_HOOKS and re.search("^on_|_end$", each.name):
            yield "hook", f"{package}.LightningModule", each.name
        elif is_function and owner == "transformers.Trainer" and each.name in OVERRIDDEN:
            yield from (("parameter", f"{owner}.{each.name}", name) for name in parameters(each))


def facts_in(package: str, archive: Path, files: list[str]) -> Iterator[tuple[str, str, str]]:
    with zipfile.ZipFile(archive) as zipped:
        for member in zipped.namelist():
            if (file := member.partition("/")[2].removesuffix(".py")) not in files:
                continue
            for each in ast.parse(zipped.read(member)).body:
                if file == "__init__" and isinstance(each, ast.ImportFrom):
                    yield from (("name", package, alias.name) for alias in each.names)
                elif file == "optimization" and isinstance(each, ast.ClassDef):
                    yield "name", package, each.name
                elif isinstance(each, ast.ClassDef):
                    yield from of_class(package, each)


def main(folder: Path) -> None:
    lines = ["kind\towner\tname\tadded\tremoved"]
    for package, (distribution, oldest, files) in PACKAGES.items():
        versions, seen = releases(distribution, oldest), defaultdict(list)
        for minor, version in versions.items():
            for fact in set(facts_in(package, wheel(folder, distribution, version), files.split())):
                seen[fact].append(minor)
        labels = {minor: f"{minor[0]}.{minor[1]}" for minor in versions}
        for fact, present in sorted(seen.items()):
            removed = next((labels[each] for each in versions if each > present[-1]), "")
            added = labels[present[0]] if present[0] != min(versions) else ""
            if removed if fact[0] != "parameter" else added and not removed:
                lines.append("\t".join((*fact, added or "-", removed or "-")))
    TABLE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
