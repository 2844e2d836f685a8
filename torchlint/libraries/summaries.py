"""Where the summaries are: short Python sources of ours that stand in for a library's code."""

from pathlib import Path

from torchlint.syntax.source import Source

PRIMITIVES = "torchlint.summaries.primitives"
FOLDER = Path(__file__).absolute().parent.parent / "summaries"
_FOLDER_NAME = str(FOLDER)


def is_summary(source: Source) -> bool:
    return source.folder == _FOLDER_NAME
