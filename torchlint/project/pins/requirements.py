"""One requirement as pip, conda or Poetry writes it, and pip's files of them."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from torchlint.project.consulted import Consulted, consult
from torchlint.project.pins.bounds import ANY, Bounds, all_of, any_of, clause, constraint
from torchlint.syntax.encoding import lenient_text
from torchlint.syntax.source import SourceError

_PACKAGES = {
    **dict.fromkeys(("torch", "pytorch", "pytorch-cpu", "pytorch-gpu"), "torch"),
    **{each: each for each in ("torchvision", "lightning", "transformers", "accelerate", "peft")},
    "pytorch-lightning": "lightning",
}
MENTIONED = re.compile("|".join(set(_PACKAGES.values())), re.IGNORECASE)
_NAME = re.compile(r"[\w.-]*")
_COMMENT_OR_OPTION = re.compile(
    r"(?:^|\s)#.*|\s--(?:hash|[\w-]*(?:option|settings|url|links)).*|\s-[fi]\s.*"
)
_INCLUDE = re.compile(r"(?:-[rc]|--requirement\b|--constraint\b)[\s=]*(?:file:)?(.+)")
_CLAUSE = r"[<>=!~]* *[\d*][\w.+*]*"
# A channel, the name, the version, and a build.
_CONDA = re.compile(rf"(?:.*::)?([\w.-]+) *({_CLAUSE}(?: *[,|] *{_CLAUSE})*|)(?:[= ]\S+)?")
_CONDA_FILE = re.compile(r"(.+)-([^-]+)-[^-]+\.(?:conda|tar\.bz2)")


class Need(NamedTuple):
    package: str
    bounds: Bounds


def package_named(name: object) -> str | None:
    return _PACKAGES.get(canonicalize_name(str(name)))


def applies(marker: object) -> bool:
    """Whether an installer would take this requirement here, when asked for no extra."""
    nothing: frozenset[str] = frozenset()
    chosen = {"extra": "", "extras": nothing, "dependency_groups": frozenset({"default", "dev"})}
    return not marker or Marker(str(marker)).evaluate(chosen)  # type: ignore[arg-type]


def from_pip(text: str) -> Iterator[Need]:
    """Raises `ValueError` only for a requirement that is about torch."""
    address, _, marker = text.partition(";")
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        # pip takes a bare address too, and `conda list --export` writes files of this name.
        needs = [*from_address(address.strip())] or [*from_conda(address.strip())]
        yield from needs if needs and applies(marker.strip()) else ()
        return
    if (package := package_named(requirement.name)) and applies(requirement.marker):
        yield from from_address(requirement.url or "")
        yield Need(package, all_of(clause(s.operator, s.version) for s in requirement.specifier))
    elif not package and applies(requirement.marker if requirement.name.endswith(".whl") else ""):
        yield from from_address(requirement.name)


def from_address(address: str) -> Iterator[Need]:
    """The release in the name of a wheel or of a conda archive."""
    if "torch" not in address.lower():
        return
    file = re.split(r"[/\\]", unquote(urlsplit(address).path))[-1]
    if file.endswith(".whl") and (package := package_named(file.partition("-")[0])):
        yield Need(package, clause("==", str(parse_wheel_filename(file)[1])))
    elif (match := _CONDA_FILE.fullmatch(file)) and (package := package_named(match[1])):
        yield Need(package, clause("==", match[2]))


def from_conda(text: str) -> Iterator[Need]:
    name = _NAME.match(text.rpartition("::")[2])
    if package := package_named(name and name[0]):
        match = _CONDA.fullmatch(text)
        if not match or (not match[2] and match.end(1) < len(text)):
            raise ValueError(f"`{text}` is not a requirement")
        yield Need(package, constraint(match[2]))


def from_table(table: dict[str, object]) -> Iterator[Need]:
    """Dependencies by name, as Poetry, Pipenv and pixi have them."""
    for name, value in table.items():
        if package := package_named(name):
            choices = value if isinstance(value, list) else [value]
            yield Need(package, any_of([_entry(each) for each in choices if _counts(each)]))


def _counts(entry: object) -> bool:
    if not isinstance(entry, dict):
        return True
    markers = [entry.get("markers"), entry.get("marker")]
    markers += [f"{key} {entry[key]}" for key in ("sys_platform", "os_name") if key in entry]
    is_here = entry.get("platform", sys.platform) == sys.platform
    is_here = is_here and sys.version_info[:2] in constraint(str(entry.get("python", "*")))
    return is_here and not entry.get("optional") and all(map(applies, markers))


def _entry(entry: object) -> Bounds:
    match entry:
        case {"version": version}:
            return _entry(version)
        case {"url": str(address)} | {"path": str(address)} | {"file": str(address)}:
            return all_of(need.bounds for need in from_address(address))
        case dict():
            return ANY
        case str(text):
            return constraint(text)
    raise ValueError(f"the version {entry} is not in quotes")


@dataclass
class Reader:
    """Reads one file of a project, with the files that it includes."""

    consulted: Consulted = field(default_factory=dict)
    problems: list[tuple[Path, str]] = field(default_factory=list)

    def text(self, path: Path) -> str:
        """Empty for a file that was read before, so that files may include each other."""
        if os.path.realpath(path) in map(os.path.realpath, self.consulted):
            return ""
        try:
            return lenient_text(consult(path, self.consulted))
        except SourceError as error:
            self.problems.append((path, str(error)))
            return ""

    def pip_file(self, path: Path) -> list[Need]:
        return self.pip_text(path, self.text(path))

    def pip_text(self, path: Path, text: str) -> list[Need]:
        uncommented = re.sub(r"(?m)^\s*#.*", "", text)  # a comment's backslash continues nothing
        return self.pip_lines(path, uncommented.replace("\\\n", " ").split("\n"))

    def pip_lines(self, path: Path, lines: Iterable[object]) -> list[Need]:
        """A bad line costs that line alone."""
        needs: list[Need] = []
        for written in lines:
            line = _COMMENT_OR_OPTION.sub("", str(written)).strip()
            if include := _INCLUDE.fullmatch(line):
                if "://" not in line and "${" not in line:
                    needs += self.pip_file(path.parent / include[1].strip("'\""))
            elif MENTIONED.search(line) and not line.startswith("-"):
                try:
                    needs += from_pip(line)
                except (ValueError, KeyError):
                    if "torch" in line.lower():
                        self.problems.append((path, f"`{line}` is not a requirement"))
        return needs
