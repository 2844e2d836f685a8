"""The files in which projects list their dependencies.

A reader yields groups of needs, the weightiest first. All needs of a group hold together.
Optional extras and the build system's needs are left out: they are not what the code runs on.
"""

import ast
import configparser
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from torchlint.project.pins.bounds import any_of, clause
from torchlint.project.pins.requirements import (
    Need,
    Reader,
    applies,
    from_address,
    from_conda,
    from_table,
    package_named,
)
from torchlint.project.toml import parse_toml

Groups = Iterator[Iterable[Need]]


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _list(data: Any, *keys: str) -> list[Any]:
    found = _at(data, *keys)
    return found if isinstance(found, list) else [found] if found else []


def _table(data: Any, *keys: str) -> dict[str, Any]:
    found = _at(data, *keys)
    return found if isinstance(found, dict) else {}


def _yaml(text: str) -> Any:
    import yaml  # slow to import, and most projects have no use for it

    try:
        return yaml.load(text, yaml.BaseLoader)  # gives only strings, and obeys no tag
    except yaml.YAMLError as error:
        raise ValueError(
            " ".join(str(error).replace('in "<unicode string>",', "at").split())
        ) from None


def _requirements(reader: Reader, path: Path, text: str) -> Groups:
    yield reader.pip_text(path, text)


def _pyproject(reader: Reader, path: Path, text: str) -> Groups:
    data = parse_toml(text)
    tool = _table(data, "tool")
    yield reader.pip_lines(path, _list(tool, "uv", "override-dependencies"))
    yield reader.pip_lines(path, _list(data, "project", "dependencies"))
    for name in _list(tool, "setuptools", "dynamic", "dependencies", "file"):
        yield reader.pip_file(path.parent / str(name))
    yield from_table(_table(tool, "poetry", "dependencies"))
    yield from _pixi_tables(_table(tool, "pixi"))
    yield reader.pip_lines(path, _list(tool, "uv", "constraint-dependencies"))
    sources = _table(tool, "uv", "sources")
    for name in sources:  # one for an extra says nothing of the others
        yield from_table({name: [s for s in _list(sources, name) if not _at(s, "extra")]})
    # What is installed for development, without being asked for.
    yield reader.pip_lines(path, _list(data, "dependency-groups", "dev"))
    yield from_table(_table(tool, "poetry", "dev-dependencies"))
    for group in _table(tool, "poetry", "group").values():
        if not _at(group, "optional"):
            yield from_table(_table(group, "dependencies"))


def _pixi(reader: Reader, path: Path, text: str) -> Groups:
    return _pixi_tables(parse_toml(text))


def _pixi_tables(data: dict[str, Any]) -> Groups:
    for key in ("dependencies", "pypi-dependencies"):
        yield from_table(_table(data, key))


def _setup_cfg(reader: Reader, path: Path, text: str) -> Groups:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text, path.name)
    except configparser.Error as error:
        raise ValueError(" ".join(str(error).split())) from None
    listed = parser.get("options", "install_requires", fallback="").strip()
    if listed.startswith("file:"):
        for name in listed.removeprefix("file:").split(","):
            yield reader.pip_file(path.parent / name.strip())
    else:
        yield reader.pip_text(path, listed)


def _setup_py(reader: Reader, path: Path, text: str) -> Groups:
    """The strings in `install_requires`, and in what is always assigned to the names there."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tree = ast.parse(text, path.name)
    pending: list[ast.AST] = []
    for node in ast.walk(tree):
        match node:
            case ast.keyword(arg="install_requires"):
                pending.append(node.value)
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                pending += [v for k, v in pairs if getattr(k, "value", "") == "install_requires"]
    assigned: dict[str, list[ast.AST]] = {}
    for statement in tree.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
                | ast.AugAssign(target=ast.Name(id=name), value=value)
            ):
                assigned.setdefault(name, []).append(value)
    lines: list[str] = []
    while pending:
        match pending.pop():
            case ast.Constant(value=str(listed)):
                lines += listed.split("\n")
            case ast.Name(id=name):
                pending += assigned.pop(name, [])
            case ast.Subscript(slice=ast.Constant(value=str(name))):  # from a table of versions
                texts = (getattr(each, "value", None) for each in ast.walk(tree))
                pinned = re.compile(rf"{re.escape(name)} *[<>=~!]=?[^\n]*")
                lines += [e for e in texts if isinstance(e, str) and pinned.fullmatch(e)][:1]
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                pending += parts
            case ast.Starred(value=part) | ast.Call(func=ast.Attribute(value=part), args=[]):
                pending.append(part)
            case ast.BinOp(op=ast.Add(), left=left, right=right):
                pending += [each for each in (left, right) if not isinstance(each, ast.Constant)]
    yield reader.pip_lines(path, lines)


def _environment(reader: Reader, path: Path, text: str) -> Groups:
    listed = _list(_yaml(text), "dependencies")
    # pip runs after conda, and so has the last word.
    yield reader.pip_lines(path, [line for each in listed for line in _list(each, "pip")])
    yield [need for each in listed if isinstance(each, str) for need in from_conda(each)]


def _pipfile(reader: Reader, path: Path, text: str) -> Groups:
    data = parse_toml(text)
    return (from_table(_table(data, key)) for key in ("packages", "dev-packages"))


def _pipfile_lock(reader: Reader, path: Path, text: str) -> Groups:
    data = json.loads(text)
    return (from_table(_table(data, key)) for key in ("default", "develop"))


def _toml_lock(reader: Reader, path: Path, text: str) -> Groups:
    yield _locked(parse_toml(text))


def _yaml_lock(reader: Reader, path: Path, text: str) -> Groups:
    yield _locked(_yaml(text))


def _locked(data: Any) -> Iterator[Need]:
    """A lock may hold several releases of a package, of which one gets installed."""
    needs: list[Need] = []
    for entry in (*_list(data, "package"), *_list(data, "packages")):
        package, version = package_named(_at(entry, "name")), _at(entry, "version")
        if not (package and version):
            needs += from_address(str(_at(entry, "conda")))
        elif _is_installed(entry):
            needs.append(Need(package, clause("==", str(version))))
    for package in dict.fromkeys(need.package for need in needs):
        yield Need(package, any_of([need.bounds for need in needs if need.package == package]))


def _is_installed(entry: dict[str, Any]) -> bool:
    markers = entry.get("resolution-markers") or entry.get("markers") or entry.get("marker")
    if isinstance(markers, dict):  # Poetry's, by group
        markers = list(markers.values())
    is_here = any(map(applies, markers if isinstance(markers, list) else [markers]))
    return is_here and entry.get("optional") not in (True, "true")


# Lock files come last: what the author wrote outranks what a resolver once chose.
FORMATS: dict[str, Callable[[Reader, Path, str], Groups]] = {
    "pyproject.toml": _pyproject,
    "requirements.in": _requirements,
    "requirements.txt": _requirements,
    "requirements/base.txt": _requirements,
    "setup.cfg": _setup_cfg,
    "setup.py": _setup_py,
    "environment.yml": _environment,
    "environment.yaml": _environment,
    "env.yml": _environment,
    "env.yaml": _environment,
    "Pipfile": _pipfile,
    "pixi.toml": _pixi,
    "pylock.toml": _toml_lock,
    "uv.lock": _toml_lock,
    "poetry.lock": _toml_lock,
    "pdm.lock": _toml_lock,
    "Pipfile.lock": _pipfile_lock,
    "conda-lock.yml": _yaml_lock,
    "pixi.lock": _yaml_lock,
}
