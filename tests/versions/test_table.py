"""The generated table and the curated notes, against the installed torch."""

import importlib
import inspect
import pkgutil
import warnings

import pytest

from scripts.api_table.history import is_phantom
from scripts.api_table.snapshot import NAMESPACES
from torchlint.libraries.pytorch.target import parse_version
from torchlint.libraries.pytorch.versions.curated import NOTES, RAISING_STUBS
from torchlint.libraries.pytorch.versions.status import Standing, status_of, status_of_method
from torchlint.libraries.pytorch.versions.table import lookup, members, releases

torch = pytest.importorskip("torch")
VERSION = parse_version(torch.__version__)
pytestmark = pytest.mark.skipif(VERSION not in releases(), reason="torch is newer than the table")


@pytest.fixture(scope="module")
def public():
    owners = {name: importlib.import_module(name) for name in NAMESPACES}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            f"{owner}.{name}": getattr(value, name, None)
            for owner, value in (owners | {"torch.Tensor": torch.Tensor}).items()
            for name in dir(value)
            if not name.startswith("_")
        }


def standing(name):
    status = status_of(name, VERSION)
    return status and status.standing


def test_no_real_name_is_unknown_or_too_new(public):
    assert len(public) > 3000
    assert [name for name in public if standing(name) in (Standing.UNKNOWN, Standing.TOO_NEW)] == []


def test_no_name_that_only_a_stub_declares_is_listed():
    listed = filter(None, (lookup(f"torch.{word}") for word in members("torch", VERSION)))
    present = [each for each in listed if each.exists(VERSION)]
    assert len(present) > 700
    assert [each.name for each in present if is_phantom(each.name, each.kind)] == []
    assert is_phantom("torch.Device", "value")
    assert standing("torch.Module") is standing("torch.Device") is Standing.UNKNOWN


def test_what_is_removed_but_present_raises(public):
    stubs = [name for name in public if standing(name) is Standing.REMOVED]
    assert {name for name in stubs if name.count(".") == 1} == RAISING_STUBS
    for name in stubs:
        parameters = inspect.signature(public[name]).parameters.values()
        required = [torch.eye(2) for each in parameters if each.default is each.empty]
        with pytest.raises(RuntimeError, match=r"removed|deprecated"):
            public[name](*required)


def test_every_parameter_of_a_python_callable_is_known(public):
    checked = 0
    for name, value in public.items():
        entry = lookup(name)
        if entry and entry.kind in ("function", "class") and entry.exists(VERSION):
            if not (entry.overloads(VERSION) and callable(value)):
                continue
            for each in inspect.signature(value).parameters.values():
                is_named = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
                if is_named and each.name not in ("self", "cls"):
                    assert entry.takes(each.name, VERSION), (name, each.name)
                    checked += 1
    assert checked > 3000


def test_every_successor_exists():
    successors = {note.successor or "" for note in NOTES.values()}
    for name in filter(lambda each: each.startswith("torch."), successors):
        assert pkgutil.resolve_name(name.removesuffix("()"))


@pytest.mark.parametrize("owner", ["torch.nn.Module", "torch.optim.Optimizer", "torch.Tensor"])
def test_no_method_of_a_subclass_is_taken_for_a_misspelling(owner, public):
    base = public[owner]
    classes = [
        each for each in public.values() if type(each) is type(base) and issubclass(each, base)
    ]
    methods = {name for each in classes for name in dir(each) if callable(getattr(each, name, 0))}
    statuses = filter(None, (status_of_method(f"{owner}.{name}", VERSION) for name in methods))
    assert len(classes) > 1
    assert [each.name for each in statuses if each.standing is Standing.UNKNOWN] == []
