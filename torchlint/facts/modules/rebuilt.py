"""Layers and parameters that each `forward` makes anew."""

from torchlint.domain.events import Event, Region
from torchlint.domain.library import LIBRARY
from torchlint.domain.objects import Instance
from torchlint.domain.values import Value
from torchlint.facts.modules.instances import module_forward_around
from torchlint.facts.order import held_by
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.containers import SEQUENTIAL
from torchlint.libraries.pytorch.nn.module import children, parameters
from torchlint.libraries.pytorch.optim import STEP
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors

# Code that names one of these gives the new layer weights of its own, as for a fixed filter.
_SETS_WEIGHTS = frozenset({"weight", "load_state_dict", "parameters", "from_pretrained", "apply"})


def wraps_older_layers(module: Instance, start: Event) -> bool:
    """As `nn.Sequential(*self.blocks)`, whose weights were made before this `forward` began."""
    forward = module_forward_around(_building_region(start, module))
    held = children(module)
    if any(each.receiver in held for each in start.region.outward()):
        return True  # a view of its maker
    made = (each.origin for each in parameters(module))
    return forward is not None and not any(each and forward.region.holds(each) for each in made)


def is_rebuilt(trace: Trace, event: Event, made: Value) -> bool:
    region = _building_region(event, made)
    forward = module_forward_around(region)
    if forward is None:
        return False
    between = [each for each in region.outward() if each.start >= forward.region.start]
    functions = [each.function.node for each in between if each.function]
    if functions[0].mentions & _SETS_WEIGHTS or held_by(trace.find(STEP), forward.region):
        return False  # it is given its weights, or is trained on the spot
    if isinstance(made, Instance) and _is_inner_layer(trace, made, forward.region):
        return False
    places = [getattr(made, "node", event.node), *(each.node for each in between)]
    return not _may_be_cached(functions, places)


def _may_be_cached(functions: list[ir.Function], places: list[ir.Node]) -> bool:
    """Whether it is built only under a condition, by code that also keeps something."""
    around = (each for function in functions for at in places for each in ancestors(function, at))
    is_conditional = any(isinstance(each, (ir.If, ir.Try)) for each in around)
    assignments = (each for each in ir.walk(*functions) if isinstance(each, ir.Assign))
    targets = (target for each in assignments for target in each.targets)
    keeps = any(isinstance(each, (ir.Attribute, ir.Subscript)) for each in targets)
    registers = any(each.mentions & {"setattr", "add_module", "append"} for each in functions)
    return (is_conditional and (keeps or registers)) or any(e.decorators for e in functions[:-1])


def _building_region(event: Event, made: Value) -> Region:
    """The region of the call that makes it, outside its own constructors."""
    return next(each for each in event.region.outward() if each.receiver is not made)


def _is_inner_layer(trace: Trace, module: Instance, region: Region) -> bool:
    """Whether it is part of a container that is reported in its place, or of a library's model."""
    return any(
        each.op in LIBRARY.bases
        and each.node.contains(module.node)
        and (each.op == SEQUENTIAL or not each.op.startswith("torch.nn."))
        and not (each.receiver is module and each.op == SEQUENTIAL)
        for each in trace.inside(region)
    )
