"""Usage: python -m scripts.api_table WHEELS

WHEELS is a folder with one torch wheel for each minor release; docs/contributing.md says how to
fill it. torch must be installed, in one of those releases.
"""

import argparse
from pathlib import Path

from scripts.api_table.history import Release, installed_names, rows
from scripts.api_table.snapshot import snapshot
from scripts.api_table.wheel import Wheel

TABLE = Path(__file__).parents[2] / "torchlint/libraries/pytorch/versions/api.tsv"


def read_release(path: Path) -> Release:
    wheel = Wheel(path)
    words = {each for each in wheel.native_strings if each.isidentifier()}
    return Release(wheel.version, snapshot(wheel), words)


def write_table(releases: list[Release]) -> None:
    releases = sorted(releases, key=lambda each: each.version)
    header = "# format 1, made by scripts/api_table from torch " + " ".join(
        each.label for each in releases
    )
    lines = [header, *rows(releases, *installed_names())]
    TABLE.write_text("\n".join(lines) + "\n", encoding="ascii", newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("wheels", type=Path)
    folder = parser.parse_args().wheels
    if not (paths := sorted(folder.glob("torch-*.whl"))):
        parser.error(f"{folder} holds no torch wheels")
    write_table([read_release(path) for path in paths])


if __name__ == "__main__":
    main()
