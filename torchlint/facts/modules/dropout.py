"""Whether dropout in a module can follow its mode."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Class, Instance
from torchlint.domain.values import Const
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
        if is_around and _is_switch(node, test, functions):
            return True
    return False


def _is_switch(branch: ir.Node, test: ir.Node, functions: list[ir.Function]) -> bool:
    """Whether it tests a flag that may stand for the mode: a caller's, or one for dropout alone."""
    if any(isinstance(each, (ir.Call, ir.Subscript)) for each in ir.walk(test)):
        return False
    given = {each.name for function in functions for each in function.parameters[1:]}
    is_given = any(isinstance(each, ir.Name) and each.name in given for each in ir.walk(test))
    is_alone = not isinstance(branch, ir.If) or (len(branch.body) == 1 and not branch.otherwise)
    return is_given or is_alone
