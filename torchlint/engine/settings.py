"""What decides the findings of one file, besides its text and its imports."""

from dataclasses import dataclass, field
from pathlib import Path


class UsageError(Exception):
    """A flag, a configuration file or a baseline is wrong. The message says which, and why."""


@dataclass(frozen=True)
class Selection:
    """One layer of choices among the rules. A later layer overrides an earlier one."""

    origin: str  # where the user wrote it, for error messages
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()


@dataclass(frozen=True)
class Launch:
    """A run of a script or a notebook."""

    script: Path
    arguments: tuple[str, ...] = ()
    baseline: tuple[str, ...] = ()  # the script's own
    writers: tuple[Path, ...] = ()  # other scripts that may save a file which this one loads
    set_defaults: tuple[str, ...] = ()  # the setters that the scripts which import it call


@dataclass(frozen=True)
class Settings:
    selections: tuple[Selection, ...] = ()
    dormant: tuple[Selection, ...] = ()  # meant for other files: validated, but not applied
    roots: tuple[Path, ...] = ()
    torch_version: tuple[int, int] | None = None  # None to detect it
    respect_noqa: bool = True
    baseline: tuple[str, ...] = ()  # the fingerprint of each finding that is already known
    launches: tuple[Launch, ...] = ()  # the runs that reach the file, its own among them
    packages: Path | None = None  # the `site-packages` of the project's environment
    cache: Path | None = field(default=None, repr=False)  # it sways no finding
    shows_unknowns: bool = False
