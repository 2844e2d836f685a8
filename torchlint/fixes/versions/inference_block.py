"""Put the statements that depend on a volatile input under `torch.no_grad()`."""

import builtins
import re
from collections.abc import Iterator

from torchlint.fixes import build
from torchlint.fixes.imports import spell
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in, first_offset, statement_of
from torchlint.syntax.names import names_in

_WITHOUT_GRAD = ("torch.no_grad", "torch.inference_mode", "torch.autograd.no_grad")
_LEAVE_THE_GRAPH = ("data", "detach", "item", "numpy", "size", "shape")
_RUNS_A_MODEL = re.compile(r"^self\.|forward|train|fit|step|learn")
_NEED_THE_GRAPH = ("backward", "grad", "requires_grad", "requires_grad_")


def is_without_grad(module: ir.Module, node: ir.Node) -> bool:
    names = names_in(module)
    for parent in ancestors(module, node):
        if isinstance(parent, ir.Function):
            return any(names.called(each) in _WITHOUT_GRAD for each in parent.decorators)
        items = parent.items if isinstance(parent, ir.With) else ()
        if any(names.called(item.manager) in _WITHOUT_GRAD for item in items):
            return True
    return False


def wrap_in_no_grad(module: ir.Module, call: ir.Call, inner: build.Edits) -> build.Edits | None:
    """`inner` edits are made too. None if the input reaches training code, or is handed on."""
    stretch = _stretch(module, call)
    cells = {module.source.cell_at(each.start) for each in stretch or ()}
    if stretch and len(cells) == 1 and not any(map(_must_stay_out, ir.walk(*stretch))):
        return _wrapped(module, stretch, inner)
    statement, block = statement_of(module, call) or (call, [call])
    if not isinstance(statement, ir.Assign) or _is_passed_on(module, call, statement):
        return None
    consumers = list(_consumers(module, block[block.index(statement) + 1 :], _assigned(statement)))
    if not consumers or any(map(_must_stay_out, ir.walk(*consumers))):
        return None
    for run in _runs(module, [each for each in consumers if not is_without_grad(module, each)]):
        if not (edits := _wrapped(module, run, ())):
            return None
        inner += edits
    return inner


def _runs(module: ir.Module, statements: list[ir.Node]) -> list[list[ir.Node]]:
    """Statements on lines that follow each other in one block can share a `with`."""
    runs: list[list[ir.Node]] = []
    for each in statements:
        gap = module.source.text[runs[-1][-1].end : each.start] if runs else ""
        if gap.count("\n") == 1 and build.indent_of(each) == build.indent_of(runs[-1][0]):
            runs[-1].append(each)
        else:
            runs.append([each])
    return runs


def _wrapped(module: ir.Module, stretch: list[ir.Node], inner: build.Edits) -> build.Edits | None:
    text, start = module.source.text, first_offset(stretch[0])
    indent, end = build.indent_of(stretch[0]), (text + "\n").index("\n", stretch[-1].end)
    spelling = spell(module, stretch[0], "torch.no_grad")
    if indent is None or not spelling:
        return None
    code = text[start:end]
    for edit in reversed(inner):
        code = code[: edit.start - start] + edit.text + code[edit.end - start :]
    step = "\t" if "\t" in indent else _indent_step(module)
    lines = (indent + code).split("\n")
    body = "\n".join(_deeper(line, indent, step) for line in lines)
    edits = build.splice(module, start, end, f"with {spelling.text}():\n{body}")
    return edits and spelling.edits + edits


def _consumers(module: ir.Module, block: list[ir.Node], volatile: set[str]) -> Iterator[ir.Node]:
    """The simple statements that give a volatile value to the user's code, or need its graph.

    This is for an input that is made once, and used here and there in the training loop.
    """
    for each in block:
        if _ends_volatility(each, volatile):
            continue
        if isinstance(each, ir.Function):
            own = {parameter.name for parameter in each.parameters}
            yield from _consumers(module, each.body, volatile - own)
        elif hasattr(each, "body"):
            for field in ("body", "handlers", "otherwise", "final"):
                yield from _consumers(module, getattr(each, field, []), volatile)
        elif _depends_on(each, volatile):
            nodes = list(ir.walk(each))
            if any(_must_stay_out(node) or _takes(module, node, volatile) for node in nodes):
                yield each
            volatile |= _assigned(each)
        elif isinstance(each, ir.Assign):
            volatile -= _assigned(each)


def _takes(module: ir.Module, node: ir.Node, volatile: set[str]) -> bool:
    if not isinstance(node, ir.Call) or names_in(module).called(node):
        return False
    is_harmless = hasattr(builtins, node.callee.text) or node.callee.text.endswith(".append")
    return not is_harmless and any(_depends_on(each, volatile) for each in node.arguments)


def _stretch(module: ir.Module, call: ir.Call) -> list[ir.Node] | None:
    """The statements from the one with `call` to the last that computes with its result."""
    if not (found := statement_of(module, call)):
        return None
    statement, block = found
    volatile = _assigned(statement)
    last = statement if _is_passed_on(module, call, statement) else None
    while True:
        rest = block[block.index(statement) + 1 :]
        for each in rest:
            if not volatile:
                break
            if _ends_volatility(each, volatile):
                continue
            if _depends_on(each, volatile):
                volatile |= _assigned(each)
                last = each if _has_call(each) else last
            elif isinstance(each, ir.Assign):
                volatile -= _assigned(each)
        parent = ancestors(module, statement)[0]
        if last or not isinstance(parent, ir.If):
            break
        # The input is made in a branch, as in `if use_cuda:`, and used after it.
        statement, block = parent, block_in(ancestors(module, parent)[0], parent) or [parent]
    if last is None or statement.text.startswith("elif"):
        return None
    stretch = block[block.index(statement) : block.index(last) + 1]
    inputs = _assigned(statement)
    for each in filter(_is_simple, ir.walk(*stretch[1:])):
        if _depends_on(each, inputs):
            inputs |= _assigned(each)
        elif _may_run_a_model(module, each):
            return None
    return stretch


def _is_simple(node: ir.Node) -> bool:
    return isinstance(node, (ir.Assign, ir.AugmentedAssign, ir.Expression, ir.Return))


def _assigned(statement: ir.Node) -> set[str]:
    targets: list[ir.Node] = []
    for node in ir.walk(statement):
        if isinstance(node, ir.Assign):
            targets += node.targets
        elif isinstance(node, (ir.AugmentedAssign, ir.For)):
            targets.append(node.target)
    found = set()
    while targets:
        target = targets.pop()
        if isinstance(target, (ir.Display, ir.Subscript)):
            targets += target.items if isinstance(target, ir.Display) else [target.value]
        else:
            found.add(target.text)
    return found


def _depends_on(node: ir.Node, volatile: set[str]) -> bool:
    if isinstance(node, (ir.Name, ir.Attribute)) and node.text in volatile:
        return True
    if isinstance(node, ir.Attribute) and node.name in _LEAVE_THE_GRAPH:
        return not isinstance(node.value, ir.Name) and _depends_on(node.value, volatile)
    read = node.children()
    if isinstance(node, ir.Assign):
        read = [each for each in read if each not in node.targets]
    return any(_depends_on(each, volatile) for each in read)


def _ends_volatility(statement: ir.Node, volatile: set[str]) -> bool:
    """`x.volatile = False` and `x = x.detach()` hand `x` back to the training code."""
    match statement:
        case (
            ir.Assign(targets=[ir.Attribute(name="volatile", value=owner)])
            | ir.Assign(targets=[owner], value=ir.Call(callee=ir.Attribute(name="detach")))
        ) if not _depends_on(statement, volatile):
            volatile.discard(owner.text)
            return True
    return False


def _is_passed_on(module: ir.Module, call: ir.Call, statement: ir.Node) -> bool:
    """As in `model(Variable(x, volatile=True))`."""
    around = ancestors(module, call)
    return any(isinstance(each, ir.Argument) for each in around[: around.index(statement)])


def _has_call(statement: ir.Node) -> bool:
    return any(isinstance(each, ir.Call) for each in ir.walk(statement))


def _may_run_a_model(module: ir.Module, statement: ir.Node) -> bool:
    """On inputs that are not volatile, whose graph may be needed."""
    for node in ir.walk(statement):
        if isinstance(node, ir.Call) and not names_in(module).called(node):
            name = node.callee.text
            is_method = "." in name and not _RUNS_A_MODEL.search(name)
            if not is_method and not hasattr(builtins, name):
                return True
    return False


def _must_stay_out(node: ir.Node) -> bool:
    if isinstance(node, (ir.Literal, ir.FormattedText)):
        is_long = '"""' in node.text or "'''" in node.text or "\\\n" in node.text
        return is_long and "\n" in node.text  # indenting would change the string
    if isinstance(node, ir.Argument):
        return node.keyword == "requires_grad" and node.value.text != "False"
    if isinstance(node, ir.Attribute):
        return node.name in _NEED_THE_GRAPH
    return isinstance(node, (ir.Yield, ir.Class)) or (
        isinstance(node, ir.Function) and bool(node.name)
    )


def _indent_step(module: ir.Module) -> str:
    bodies = (getattr(each, "body", None) for each in module.body)
    return next(filter(None, (build.indent_of(body[0]) for body in bodies if body)), "    ")


def _deeper(line: str, indent: str, step: str) -> str:
    if not line.strip():
        return line
    return indent + step + line.removeprefix(indent) if line.startswith(indent) else step + line
