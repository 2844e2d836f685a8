"""Recognise code that copes with several versions of torch."""

import re
from functools import lru_cache

from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in
from torchlint.syntax.names import names_in

# What a missing name or argument raises, and their base classes.
_API_ERRORS = re.compile(
    r"\b(Attribute|Import|ModuleNotFound|Type|Runtime|Name)Error\b|\b(Base)?Exception\b"
)
# Flags that projects import: `TORCH_VERSION`, `is_torch_greater_than_2_1`, `TORCH_1_13`.
_FLAG = re.compile(
    r"(torch|(?<![a-z])(pt|tv))(vision)?_?(ver|v?\d|major|minor|[gl][et]\b|[gl][et]_|greater|less"
    r"|at_?least|above|below|newer|older|equal)|(version|old|new|legacy)_?(py)?torch"
    r"|^_*(has|is|can_use|supports?)_(native|torch)_\w+$",
    re.IGNORECASE,
)
_PROBES = ("hasattr", "getattr", "dir", "signature", "find_spec")
_MAY_GUARD = re.compile("version|attr|except|dir\\(|signature|suppress|raises|find_spec")
_VERSIONED = re.compile(r"(torch(vision)?|(pytorch_)?lightning|transformers|accelerate|peft)\b")


def is_guarded(module: ir.Module, node: ir.Node, word: str = "", *, by_try: bool = True) -> bool:
    """Whether `node` runs under a test of torch's version, a probe for `word`, or a `try`.

    Which way a test goes is not worked out: code that makes one has thought about versions.
    """
    tests: list[ir.Node] = []
    for parent in ancestors(module, node):
        if by_try and _catches(parent, node):
            return True
        tests += _tests_before(parent, node)
        node = parent
    return any(_asks_about_torch(module, test, word, _flags(module)) for test in tests)


def tests_versions(module: ir.Module) -> bool:
    """Whether any branch of the file depends on what torch offers."""
    branches = (each for each in ir.walk(module) if isinstance(each, (ir.If, ir.Conditional)))
    return any(_asks_about_torch(module, each.test, "", _flags(module)) for each in branches)


def _catches(parent: ir.Node, child: ir.Node) -> bool:
    if isinstance(parent, ir.Try) and child not in parent.final:
        return any(_handles_api_errors(each) for each in parent.handlers)
    if isinstance(parent, ir.With) and child in parent.body:
        managers = (item.manager.text for item in parent.items)
        return any(re.search("suppress|[Rr]aises|[Ww]arns", each) for each in managers)
    return False


def _handles_api_errors(handler: ir.Handler) -> bool:
    return handler.exception is None or bool(_API_ERRORS.search(handler.exception.text))


def _tests_before(parent: ir.Node, child: ir.Node) -> list[ir.Node]:
    """The conditions in `parent` that decide whether `child` runs."""
    tests: list[ir.Node] = []
    match parent:
        case ir.If(test=test) | ir.Conditional(test=test) | ir.Logical(left=test):
            tests += [test] if test is not child else []
        case ir.Function(decorators=decorators) | ir.Class(decorators=decorators):
            tests += [each for each in decorators if each is not child]
    block = block_in(parent, child) or [child]
    for earlier in block[: block.index(child)]:
        if type(earlier) is ir.Assert or (
            type(earlier) is ir.If and isinstance(earlier.body[-1], (ir.Return, ir.Raise))
        ):
            tests.append(earlier.test)
    return tests


def _asks_about_torch(module: ir.Module, test: ir.Node, word: str, flags: set[str]) -> bool:
    names = names_in(module)
    for node in ir.walk(test):
        if isinstance(node, (ir.Name, ir.Attribute)):
            if node.name in flags or _FLAG.search(node.name):
                return True
            if "version" in node.name and _is_torch(names.dotted(node)):
                return True
        elif isinstance(node, ir.Call) and node.arguments:
            callee = node.callee.text.rpartition(".")[2]
            subject, *rest = (each.value for each in node.arguments)
            strings = [each.value for each in (subject, *rest) if isinstance(each, ir.Literal)]
            is_torch = _is_torch(names.dotted(subject)) or any(map(_is_torch, strings))
            if callee in _PROBES and (is_torch or word in strings):
                return True
            if "torch" in callee.lower() and [*map(type, strings)][:2] == [int, int]:
                return True  # `pytorch_after(1, 11)`
            if is_torch and re.search("version|requirement|distribution", callee, re.IGNORECASE):
                return True
    return False


def _is_torch(name: object) -> bool:
    return isinstance(name, str) and bool(_VERSIONED.match(name))


@lru_cache(maxsize=2)
def _flags(module: ir.Module) -> set[str]:
    """The variables, attributes and predicates in which the file keeps the result of a test."""
    flags: set[str] = set()
    if not _MAY_GUARD.search(module.source.text):
        return flags
    pending = list(reversed(module.body))
    while pending:
        node = pending.pop()
        blocks = [getattr(node, field, ()) for field in ("body", "handlers", "otherwise")]
        inner = [each for block in blocks for each in block]
        pending += reversed(inner)
        if isinstance(node, ir.Assign):
            if _is_test(module, node.value, flags):
                flags.update(_assigned(node))
        elif isinstance(node, ir.Function):
            if any(
                _is_test(module, each.value, flags) for each in inner if type(each) is ir.Return
            ):
                flags.add(node.name)
        elif _catches(node, node) or (type(node) is ir.If and _is_test(module, node.test, flags)):
            flags.update(name for each in inner if _sets_flag(each) for name in _assigned(each))
    return flags


def _is_test(module: ir.Module, node: ir.Node | None, flags: set[str]) -> bool:
    if node is None or isinstance(node, ir.DictDisplay):
        return False
    text = node.text
    worth_reading = _MAY_GUARD.search(text) or any(flag in text for flag in flags)
    return bool(worth_reading) and _asks_about_torch(module, node, "", flags)


def _sets_flag(statement: ir.Node) -> bool:
    match statement:
        case ir.Assign(value=ir.Literal(value=bool())):
            return True
    return False


def _assigned(statement: ir.Node) -> list[str]:
    assert isinstance(statement, ir.Assign)
    targets = (
        each
        for target in statement.targets
        for each in (target.items if isinstance(target, ir.Display) else [target])
    )
    return [each.name for each in targets if isinstance(each, (ir.Name, ir.Attribute))]
