"""What code that did not run could have changed."""

import ast
import inspect
from collections.abc import Container, Iterator
from types import FrameType, ModuleType
from typing import Any

import torch

from .inert import INERT, REPORTERS, reports
from .ledger import FACTS, LEDGER
from .standins import Unknown, holds_weights

_RUNS_CODE = {"exec", "setattr", "import_module", "__import__", "run_path", "run_module"}
_READS_A_MODULE = {"parameters", "named_parameters", "state_dict", "forward"}
_HEADERS = {ast.If: "test", ast.While: "test", ast.For: "iter"}


def only_reports(block: list[ast.stmt]) -> bool:
    """Whether to run some statements, or not to, leaves the program's values as they are."""

    def is_harmless(node: ast.stmt) -> bool:
        if isinstance(node, ast.If):
            return only_reports(node.body + node.orelse)
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            return reports(ast.unparse(node.value.func))
        return isinstance(node, (ast.Pass, ast.Break, ast.Continue))

    return all(map(is_harmless, block))


def weigh_missing_package(name: str, is_used: bool) -> None:
    package = name.partition(".")[0]
    LEDGER.note(f"the package {package}", is_faithful=package in REPORTERS)
    if not is_used and package not in INERT:
        LEDGER.miss(f"{package} is missing, and is imported only for what it does")


def weigh_failure(node: ast.stmt, where: str, frame: FrameType, files: Container[str]) -> None:
    """`node` raised, and the run goes on. `files` are the paths of the user's code."""
    reason = f"{where} could not run"
    if isinstance(node, (ast.Assert, ast.Raise)):
        is_about_this_run = LEDGER.guesses or LEDGER.omitted or "cuda" in ast.unparse(node)
        LEDGER.guess(f"the check at {where}", *FACTS)
        if not is_about_this_run:
            LEDGER.miss(f"the program stops at {where}")
        return
    if isinstance(node, ast.AugAssign):
        LEDGER.guess(where, *FACTS)
    for call in _calls(node):
        name = ast.unparse(call.func)
        callee, is_bare = _value(call.func, frame), getattr(node, "value", None) is call
        is_bare = is_bare and isinstance(node, ast.Expr)
        code = getattr(callee, "__code__", None) if inspect.isroutine(callee) else None
        last = name.rpartition(".")[2]
        if last in _RUNS_CODE or (code and code.co_filename in files and last != "forward"):
            LEDGER.miss(reason)
        elif last == "load_state_dict":
            LEDGER.guess(where, "value")
        elif last == "backward":
            LEDGER.guess(where, "graph", "value")
        elif last in ("exit", "quit", "error") and not reports(name):
            LEDGER.guess(f"the check at {where}", *FACTS)
        elif reports(name) or isinstance(callee, torch.nn.Module):
            continue
        elif _is_torchs(callee) and not inspect.ismethod(callee) and not _is_in_place(last):
            is_setting = isinstance(node, ast.With) or last.startswith(("set_", "use_", "enable_"))
            if is_setting and not callee.__module__.startswith("torch.cuda"):
                LEDGER.miss(reason)
            elif is_bare and not inspect.isclass(callee):
                _weigh_command(call, where, frame)
        elif is_bare:
            _weigh_command(call, where, frame)
        elif isinstance(call.func, ast.Attribute) and last not in _READS_A_MODULE:
            receiver = _value(call.func.value, frame)
            if holds_weights(receiver):
                LEDGER.miss(reason)
            elif _is_in_place(last):
                LEDGER.guess(where, *FACTS)


def _weigh_command(call: ast.Call, where: str, frame: FrameType) -> None:
    """A call that is a whole statement is there to change something that it is given."""
    given = [_value(each, frame) for each in _operands(call)]
    if any(holds_weights(each) or _is_users_object(each) for each in given):
        LEDGER.miss(f"{where} could not run")
    elif _is_in_place(ast.unparse(call.func)) or any(map(_is_container, given)):
        LEDGER.guess(where, *FACTS)


def _calls(node: ast.stmt) -> Iterator[ast.Call]:
    """Those of the statement itself, and not of the block that it opens."""
    header: ast.AST = getattr(node, _HEADERS.get(type(node), "_"), node)
    if isinstance(node, ast.With):
        header = ast.Tuple([each.context_expr for each in node.items])
    elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
        header = ast.Tuple(node.decorator_list)
    return (each for each in ast.walk(header) if isinstance(each, ast.Call))


def _operands(node: ast.AST) -> Iterator[ast.AST]:
    if isinstance(node, ast.Call):
        parts = [*node.args, *node.keywords]
        if isinstance(node.func, ast.Attribute):
            parts.append(node.func.value)
    elif isinstance(node, (ast.Name, ast.Attribute)):
        yield node
        return
    else:
        parts = list(ast.iter_child_nodes(node))
    for part in parts:
        yield from _operands(part)


def _value(node: ast.AST, frame: FrameType) -> Any:
    """What a name or its attribute holds. None for other code, which must not run again."""
    if isinstance(node, ast.Name):
        return frame.f_locals.get(node.id, frame.f_globals.get(node.id))
    if not isinstance(node, ast.Attribute):
        return None
    owner = _value(node.value, frame)
    try:
        return owner if isinstance(owner, Unknown) else getattr(owner, node.attr)
    except Exception:
        return None


def _is_torchs(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).partition(".")[0] == "torch"


def _is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


def _is_container(value: Any) -> bool:
    return isinstance(value, (list, dict, set))


def _is_users_object(value: Any) -> bool:
    is_plain = isinstance(value, (ModuleType, torch.Tensor, Unknown, int, float))
    return hasattr(value, "__dict__") and not (is_plain or inspect.isroutine(value))
