"""Run one snippet in this process, which does not outlive it."""

import ast
import builtins
import importlib
import inspect
import os
import random
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any, NoReturn

import torch

from . import forgiving, guards, launcher, missing, pair
from .ledger import LEDGER
from .loading import intercept_imports
from .mirror import Mirror
from .plan import Answer, Entry, Fact, Snippet, needs_ranks
from .probes.probe import summary
from .recovery import Recovery
from .session import Session
from .standins import Unknown, from_fact

_HANG_SECONDS = 1.5  # that both ranks must stand still, each in another place
_USUAL = {"torch": "torch", "nn": "torch.nn", "F": "torch.nn.functional", "np": "numpy"}
_USUAL |= {"optim": "torch.optim"}


def run(snippet: Snippet, scratch: str, report: Callable[[Answer], None]) -> NoReturn:
    scratch = os.path.realpath(scratch)
    root = os.path.join(scratch, "root")
    project = os.path.normpath(root + (snippet["origin"] or "/project"))
    files = _lay_out(snippet, project)
    main = os.path.join(project, snippet["main"])

    size = pair.RANKS if needs_ranks(snippet) else 1
    rank, answer_with = pair.split(report) if size > 1 else (0, report)

    def answered(answer: Answer) -> None:
        if answer["final"]:
            answer_with(answer)
            os._exit(0)

    session, program = Session(snippet, files, answered), forgiving.Program()
    os.chdir(os.path.dirname(main))
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    os.environ["HF_HUB_OFFLINE"] = "1"  # else it retries the blocked network for minutes
    sys.argv, sys.dont_write_bytecode = [main, *snippet["arguments"]], True
    roots = [os.path.normpath(os.path.join(project, each)) for each in snippet["roots"]]
    sys.path[:0] = roots
    _limit(snippet, session)
    mirror = Mirror(root, os.getcwd(), snippet["starts"]) if snippet["origin"] else None
    guards.confine(scratch, has_peers=size > 1)
    if mirror:
        mirror.install()
    missing.supply_options(snippet["options"], files)
    missing.collate_stand_ins()
    if size > 1:
        launcher.set_variables(rank, size, snippet["device"] == "cuda")
    elif snippet["has_launcher"]:
        launcher.supply_variables(files)
    launcher.stay_in_process(scratch, snippet["device"] == "cuda", rank, size)
    session.start(tolerant=True)
    session.join_ranks(scratch, _HANG_SECONDS)
    if snippet["device"] != "cuda":
        missing.doubt_autocast()
    Recovery(session, snippet, program, mirror)
    _seed(rank)

    def compiled(path: str) -> CodeType:
        LEDGER.files.append(files.setdefault(path, os.path.relpath(path, project)))
        return _compile(path, session, snippet, program)

    intercept_imports(lambda path: path.startswith(root + os.sep), compiled)
    reason = None
    try:
        module = _as_module(main, snippet)
        exec(compiled(main), module.__dict__)
        if snippet["entry"]:
            _enter(module, snippet["entry"])
    except SystemExit as stop:
        reason = f"the program exited with {stop.code}" if stop.code else None
    except BaseException as error:
        session.failed(error)
        reason = summary(error)
    session.finish(reason)
    os._exit(1)


def _lay_out(snippet: Snippet, project: str) -> dict[str, str]:
    files = {}
    for name, text in snippet["files"].items():
        path = os.path.join(project, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8", errors="replace") as stream:
            stream.write(text)
        files[path] = name
    return files


def _limit(snippet: Snippet, session: Session) -> None:
    seconds, megabytes = snippet["seconds"], snippet["megabytes"]
    signal.signal(signal.SIGALRM, lambda *_: session.finish(f"it took over {seconds:g} s"))
    signal.setitimer(signal.ITIMER_REAL, seconds)
    guards.limit_memory(
        megabytes,
        snippet["device"] != "cpu",
        lambda: session.finish(f"it took over {megabytes} MB"),
    )


def _seed(rank: int) -> None:
    """Ranks differ unless the program seeds them itself."""
    random.seed(rank)
    torch.manual_seed(rank)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(rank)


def _compile(path: str, session: Session, snippet: Snippet, program: forgiving.Program) -> CodeType:
    name = session.files[path]
    with open(path, "rb") as stream:
        code = stream.read()
    text = code.decode() if name in snippet["files"] else code  # whatever its first line says
    tree, twin = ast.parse(text, path), ast.parse(text, path)
    has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    for free in sorted(forgiving.free_names(tree)):
        if not has_star:
            LEDGER.note(f"the name `{free}`")
        setattr(builtins, free, _free_name(free))  # a star import still takes precedence
    for node in ast.walk(tree):
        if isinstance(node, ast.keyword) and node.arg == "asyn_":  # the masked `async=`
            node.arg = "non_blocking"
    numbers = forgiving.describe(tree, twin, name, snippet["leads"].get(name, []), program)
    session.watch(tree, name).visit(tree)
    forgiving.Forgive(numbers, twin).visit(tree)
    return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)


def _free_name(name: str) -> Any:
    with suppress(KeyError, ImportError):
        return importlib.import_module(_USUAL[name])
    known = {"Variable": torch.autograd.Variable, "xrange": range}
    if name == "device":
        return from_fact(name, None)
    return known.get(name, Unknown(name))


def _as_module(path: str, snippet: Snippet) -> ModuleType:
    folder, packages = os.path.dirname(path), list[str]()
    while os.path.exists(os.path.join(folder, "__init__.py")):
        folder, package = os.path.split(folder)
        packages.insert(0, package)
    module = ModuleType("__snippet__" if snippet["entry"] else "__main__")
    module.__file__, module.__package__ = path, ".".join(packages)
    sys.path.append(folder)
    sys.modules[module.__name__] = module
    return module


def _enter(module: ModuleType, entry: Entry) -> None:
    result: Any = module
    for name, facts in zip(entry["names"], entry["arguments"], strict=True):
        is_forward = name == "forward" and isinstance(result, torch.nn.Module)
        if is_forward and torch.cuda.is_available():
            result.cuda()
        function = getattr(result, name)
        if not callable(function):  # a property has run by now
            return
        args, kwargs = _arguments(function, facts, is_forward)
        result = (result if is_forward else function)(*args, **kwargs)
    if inspect.isgenerator(result):
        next(result, None)


def _arguments(
    function: Any, facts: dict[str, Fact], is_forward: bool
) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        fact = facts.get(name, {})
        is_settled = fact.get("kind") == "constant" and repr(fact["value"]) != repr(
            parameter.default
        )
        if parameter.default is not parameter.empty and not (is_settled or "shape" in fact):
            value = parameter.default
        else:
            LEDGER.note(f"the argument `{name}`")
            value = from_fact(name, fact)
            if is_forward and isinstance(value, Unknown) and torch.cuda.is_available():
                value = value.cuda()
        if parameter.kind is parameter.KEYWORD_ONLY:
            kwargs[name] = value
        else:
            args.append(value)
    return args, kwargs
