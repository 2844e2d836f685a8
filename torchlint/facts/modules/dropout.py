"""Whether dropout in a module can follow its mode."""

from torchlint.domain.events import Event
from torchlint.domain.values import Class, Const, Instance
from torchlint.facts.absence import attributes_in
from torchlint.facts.control import calls_around
from torchlint.facts.modules.instances import Method, module_forward_around
from torchlint.syntax import ir

ATTENTION = "torch.nn.functional.scaled_dot_product_attention"


def is_built_in_forward(event: Event, layer: Instance) -> bool:
    forward = module_forward_around(event.region)
    if forward is None or not forward.definition.contains(layer.node):
        return False
    return not (forward.definition.stored_attributes and layer in forward.module.slots.values())


def may_drop(event: Event, method: Method) -> bool:
    rate = "dropout_p" if event.op == ATTENTION else "p"
    value, written = event[rate], event.given.get(rate)
    if isinstance(value, Const):
        return bool(value.value)
    if event.op != ATTENTION and not isinstance(written, ir.Name):
        return True
    # A rate that is handed in may be zero in evaluation. One that the module keeps is not.
    return value in method.module.slots.values() or _is_own(written, method)


def _is_own(written: ir.Node | None, method: Method) -> bool:
    while isinstance(written, ir.Attribute):
        written = written.value
        if written.text == method.definition.parameters[0].name:
            return True
    return False


def asks_for_mode(event: Event, method: Method) -> bool:
    """Whether the module's code decides something by the mode, on the way to this call."""
    if any("train" in each.slots for each in method.module.lineage if isinstance(each, Class)):
        return True
    own = (each for each in calls_around(event) if each.receiver in (None, method.module))
    forward = module_forward_around(event.region) or method
    functions = [e.function.node for e in own if e.function and e.start >= forward.region.start]
    rate = event.given.get("dropout_p") or event.given.get("p")
    places = [event.node, *(each.node for each in calls_around(event))]
    for node in ir.walk(*functions):
        is_branch = isinstance(node, (ir.If, ir.Conditional))
        test = node.test if isinstance(node, (ir.If, ir.Conditional)) else node
        if (is_branch or isinstance(node, (ir.Binary, ir.Logical))) and "training" in attributes_in(
            test
        ):
            return True
        is_about_rate = rate is not None and any(each.text == rate.text for each in ir.walk(test))
        is_around = is_branch and not is_about_rate and any(map(node.contains, places))
        if is_around and _reads_flag(test, functions):
            return True
    return False


def _reads_flag(test: ir.Node, functions: list[ir.Function]) -> bool:
    """Whether it reads an argument or an attribute as it is, which may well stand for the mode."""
    given = {each.name for function in functions for each in function.parameters}
    names = [each for each in ir.walk(test) if isinstance(each, ir.Name)]
    is_computed = any(isinstance(each, (ir.Call, ir.Subscript)) for each in ir.walk(test))
    return not is_computed and any(each.name in given for each in names)
