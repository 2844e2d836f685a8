"""Whether a fix may drop an expression, or evaluate it at another time."""

from torchlint.syntax import ir


def has_no_effect(node: ir.Node) -> bool:
    """Whether an expression can be dropped unevaluated."""
    return not any(isinstance(each, (ir.Call, ir.Walrus, ir.Yield)) for each in ir.walk(node))


def can_swap(module: ir.Module, one: ir.Node, other: ir.Node) -> bool:
    """Whether two expressions give the same in either order."""
    if has_no_effect(one) and has_no_effect(other):
        return True
    if any(isinstance(each, ir.Walrus) for each in ir.walk(one, other)):
        return False
    return _is_out_of_reach(module, one) or _is_out_of_reach(module, other)


def _is_out_of_reach(module: ir.Module, node: ir.Node) -> bool:
    """Whether it is made of constants and of variables that no call can rebind."""
    parts = list(ir.walk(node))
    if not all(isinstance(each, (ir.Literal, ir.Name, ir.Unary, ir.Binary)) for each in parts):
        return False
    read = {each.name for each in parts if isinstance(each, ir.Name)}
    declarations = (each for each in ir.walk(module) if isinstance(each, ir.Declare))
    return not read or not any(read.intersection(each.names) for each in declarations)
