"""Run a program on real torch, and watch its statements and the values of its names."""

import ast
import contextlib
import io
import os
import random
import sys
import tempfile
import types
import warnings
from collections import Counter
from dataclasses import dataclass, field
from unittest import mock

import numpy as np

from tests.differential import torch

MAX_STATEMENTS = 1_500  # then the program is stopped
_WATCH = "_watch_"
_DECLARATIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Global, ast.Nonlocal)


class _Stop(BaseException):
    pass


@dataclass
class Run:
    """The instrumented program calls this. `on_value` gets a place, a name and its value."""

    on_value: object
    started: Counter = field(default_factory=Counter)  # by the first line of each statement
    raised: set = field(default_factory=set)  # the lines that an exception passed through
    error: BaseException | None = None  # what ended the program early
    statements: int = 0

    def value(self, place, name, value):
        if self.statements <= MAX_STATEMENTS:
            self.on_value(place, name, value)
        return value

    def statement(self, line):
        self.statements += 1
        if self.statements > MAX_STATEMENTS:
            raise _Stop
        self.started[line] += 1
        return self

    def __enter__(self):
        pass

    def __exit__(self, kind, error, traceback):
        if traceback:
            self.raised.add(traceback.tb_lineno)


class _Instrumenter(ast.NodeTransformer):
    def visit(self, node):
        if isinstance(node, ast.pattern) or _is_inert(node):
            return node
        assigned = [_watched(name) for name in _assigned_names(node)]
        self.generic_visit(node)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            return _watched(node)
        if not isinstance(node, ast.stmt) or isinstance(node, _DECLARATIONS):
            return node
        reports = [ast.Expr(each) for each in assigned]
        if isinstance(node, (ast.For, ast.With)):
            node.body, reports = reports + node.body, []
        manager = ast.withitem(_call("statement", ast.Constant(node.lineno)))
        return ast.copy_location(ast.With([manager], [node, *reports]), node)


def _is_inert(node):
    """Docstrings and `__future__` imports must stay where they are."""
    is_constant = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_constant or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


def _assigned_names(node):
    match node:
        case ast.Assign(targets=targets):
            pass
        case ast.AugAssign() | ast.For() | ast.AnnAssign(value=ast.expr()):
            targets = [node.target]
        case ast.With():
            targets = [each.optional_vars for each in node.items if each.optional_vars]
        case _:
            return []
    names = (n for target in targets for n in ast.walk(target) if isinstance(n, ast.Name))
    return {each.id: each for each in names if isinstance(each.ctx, ast.Store)}.values()


def _call(method, *arguments):
    return ast.Call(
        ast.Attribute(ast.Name(_WATCH, ast.Load()), method, ast.Load()), [*arguments], []
    )


def _watched(name):
    place = ast.Constant((name.end_lineno, name.end_col_offset))
    call = _call("value", place, ast.Constant(name.id), ast.Name(name.id, ast.Load()))
    return ast.copy_location(call, name)


def run(path, text, on_value):
    """In the program, `hidden(value)` is the value itself, which the model cannot see."""
    tree = ast.fix_missing_locations(_Instrumenter().visit(ast.parse(text)))
    code = compile(tree, str(path), "exec")
    watch, main = Run(on_value), types.ModuleType("__main__")
    vars(main).update({_WATCH: watch, "__file__": str(path), "hidden": lambda value: value})
    with _as_a_script(path, main), _fresh_torch():
        try:
            exec(code, vars(main))
        except (Exception, SystemExit, _Stop) as error:
            watch.error = error
    return watch


@contextlib.contextmanager
def _as_a_script(path, main):
    folder, before, loaded = str(path.parent), os.getcwd(), dict(sys.modules)
    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.multiple(sys, argv=[path.name], path=[folder, *sys.path]),
        mock.patch.multiple(sys, dont_write_bytecode=True, stdin=io.StringIO()),
        mock.patch.dict(os.environ),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")
        os.chdir(scratch)
        sys.modules["__main__"] = main
        try:
            yield
        finally:
            os.chdir(before)
            sys.modules["__main__"] = loaded["__main__"]
            for name in sys.modules.keys() - loaded.keys():
                if (path.parent / name.partition(".")[0]).exists() or (
                    path.parent / f"{name}.py"
                ).exists():
                    del sys.modules[name]


@contextlib.contextmanager
def _fresh_torch():
    """Seed it, and afterwards undo the settings that a program may change."""
    threads, state = torch.get_num_threads(), random.getstate()
    torch.set_num_threads(1)
    for seed in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed(0)
    try:
        with torch.enable_grad(), torch.compiler.set_stance("force_eager"):
            yield
    finally:
        random.setstate(state)
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
        torch.set_default_device(None)
