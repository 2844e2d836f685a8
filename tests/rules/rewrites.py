"""Rewrites of a program that keep its meaning, and some that take knowledge away."""

import ast
import re


def reimported(text):
    """Everything from torch is reached through one renamed import of the package."""
    tree, paths = ast.parse(text), {}
    for node in tree.body:
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            dotted = ".".join(filter(None, [getattr(node, "module", None), alias.name]))
            if dotted.partition(".")[0] == "torch":
                is_whole = isinstance(node, ast.Import) and not alias.asname
                name = "torch" if is_whole else alias.asname or alias.name
                paths[name] = "T" if is_whole else "T" + dotted.removeprefix("torch")
    for statement in tree.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.Name):
                node.id = paths.get(node.id, node.id)
        paths.pop(getattr(statement, "name", None), None)  # `class Dataset(Dataset)`
    kept = [ast.unparse(node) for node in tree.body]
    kept = [each for each in kept if not re.match(r"(import|from) torch\b", each)]
    return "\n".join(["import torch as T", *kept])


def wrapped_in_main(text):
    body = ast.parse(text).body
    imports = [ast.unparse(n) for n in body if isinstance(n, (ast.Import, ast.ImportFrom))]
    rest = [n for n in body if not isinstance(n, (ast.Import, ast.ImportFrom))]
    lines = "\n".join(map(ast.unparse, rest)).replace("global ", "nonlocal ").split("\n")
    main = ["def main():", *(f"    {line}" for line in lines)]
    return "\n".join([*imports, *main, 'if __name__ == "__main__":', "    main()"])


def erasures(text, random, count):
    """Versions of a program in which unknown code stands in for one value or for one effect."""
    total = len(_erasable(ast.parse(text)))
    for chosen in random.sample(range(total), min(count, total)):
        tree = ast.parse(text)
        node, erase = _erasable(tree)[chosen]
        erase(node)
        yield ast.unparse(ast.fix_missing_locations(tree))


def _erasable(tree):
    found = []
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Attribute() | ast.Subscript()]):
                found += [(node, _hide_value), (node, _hide_store)]
            case ast.Assign():
                found.append((node, _hide_value))
        match node:
            case ast.Expr(value=ast.Call() as call) | ast.Assign(value=ast.Call() as call):
                inside = {getattr(each, "id", type(each)) for each in ast.walk(call)}
                if inside.isdisjoint({"print", "super", ast.Yield, ast.NamedExpr}):
                    found += [(node, _hide_call), (node, _hide_in_callback)]
    return found


def _opaque(*arguments, keywords=()):
    return ast.Call(ast.Name("opaque", ast.Load()), list(arguments), list(keywords))


def _hide_value(node):
    """`x = opaque(value)`"""
    node.value = _opaque(node.value)


def _hide_store(node):
    """`owner.name = value` becomes `opaque(owner, value)`."""
    node.value = _opaque(node.targets[0].value, node.value)
    node.__class__ = ast.Expr


def _hide_call(node):
    """`model.eval()` becomes `opaque(model.eval)`."""
    node.value = _opaque(node.value.func, *node.value.args, keywords=node.value.keywords)


def _hide_in_callback(node):
    """`model.eval()` becomes `opaque(lambda: model.eval())`."""
    node.value = _opaque(ast.Lambda(ast.arguments([], [], None, [], [], None, []), node.value))
