"""What the methods of a module's class are called, and what they leave out."""

from difflib import SequenceMatcher
from typing import NamedTuple

from torchlint.domain.events import UNKNOWN_CALL, Event
from torchlint.domain.objects import Class, Function, Instance
from torchlint.domain.values import Api, Const, Value, as_text
from torchlint.facts.absence import called_name
from torchlint.facts.modules.instances import Method, as_module, header
from torchlint.facts.trace import Trace
from torchlint.libraries.pytorch.nn.module import MODULE
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_SIMILAR = 0.8
_ENTRANCES = frozenset({"forward", "__call__"})
_HOLDERS = (Api("torch.nn.ModuleList"), Api("torch.nn.ModuleDict"))
# Ways to reach a layer without naming it.
_INDIRECT = frozenset({"getattr", "children", "named_children", "_modules", "get_submodule"})


def may_only_record(trace: Trace, runs: list[Method], function: ir.Function) -> bool:
    """A probe keeps what it sees, and returns nothing on purpose."""
    return bool(function.stored_attributes) or is_hook(trace, runs, function)


def is_hook(trace: Trace, runs: list[Method], function: ir.Function) -> bool:
    """What a hook returns replaces the output of its layer."""
    owners = {each.module for each in runs if each.definition is function}
    hooking = (
        each
        for each in trace.below(f"{MODULE}.register_", UNKNOWN_CALL)
        if called_name(each).endswith("_hook")
    )
    return any(value in owners for each in hooking if each.passed for value in each.passed.values())


def silent_function(value: Value) -> ir.Function | None:
    """The function that gave this `None` by running off its end."""
    node = value.node if isinstance(value, Const) else None
    return node if isinstance(node, ir.Function) else None


def lost_result(function: ir.Function) -> ir.Name | None:
    """The variable that a function with no `return` assigns last."""
    ends = (ir.Return, ir.Raise, ir.Declare)
    if function.is_generator or any(isinstance(each, ends) for each in ir.walk(*function.body)):
        return None
    last = function.body[-1]
    while isinstance(last, (ir.For, ir.With, ir.If)):
        last = last.body[-1]
    match last:
        case ir.Assign(targets=[ir.Name() as name]) if name.name != "_":
            return name
    return None


def inherits_no_forward(trace: Trace, definition: ir.Class) -> bool:
    """Whether it is a module whose bases have no `forward`, or one that only raises."""
    classes = (module.cls for each in trace.regions if (module := as_module(each.receiver)))
    cls = next((e for e in classes if isinstance(e, Class) and e.node is definition), None)
    if cls is None:
        return False
    bases = [each for each in cls.lineage if isinstance(each, Class)]
    inherited = (_methods(each.node).get(name) for each in bases for name in _ENTRANCES)
    return [each for each in cls.lineage if each not in bases] == [Api(MODULE)] and all(
        each is None or isinstance(each.body[-1], ir.Raise) for each in inherited
    )


def _methods(cls: ir.Class) -> dict[str, ir.Function]:
    return {each.name: each for each in cls.body if isinstance(each, ir.Function)}


def _resembles(name: str, meant: str) -> bool:
    """A slip of the keys, and not a longer name such as `_forward` or `forward_once`."""
    is_similar = SequenceMatcher(None, name.lower(), meant).ratio() >= _SIMILAR
    return name == f"__{meant}__" or (is_similar and meant not in name)


def misspelt_forward(cls: ir.Class) -> ir.Function | None:
    """What was meant for the `forward` of a class that has none."""
    methods = _methods(cls)
    if methods.keys() & _ENTRANCES:
        return None
    nested = (each for method in methods.values() for each in method.body)
    for each in nested:
        if isinstance(each, ir.Function) and each.name == "forward":
            is_method = [parameter.name for parameter in each.parameters[:1]] == ["self"]
            is_used = any(isinstance(n, ir.Name) and n.name == "forward" for n in ir.walk(cls))
            return each if is_method and not is_used else None
    return next((each for name, each in methods.items() if _resembles(name, "forward")), None)


def forward_after(module: ir.Module, cls: ir.Class) -> ir.Function | None:
    later = module.body[module.body.index(cls) + 1 :] if cls in module.body else []
    match later[:1]:
        case [ir.Function(name="forward", parameters=[ir.Parameter(name="self"), *_]) as found]:
            is_used = any(isinstance(e, ir.Name) and e.name == "forward" for e in ir.walk(module))
            return None if is_used or "forward" in _methods(cls) else found
    return None


def misspelt_init(cls: ir.Class) -> ir.Function | None:
    methods = _methods(cls)
    if "__init__" in methods:
        return None
    calling_super = (each for each in methods.values() if "super" in each.mentions)
    return next((each for each in calling_super if _is_like_init(each.name)), None)


def _is_like_init(name: str) -> bool:
    return name.strip("_").lower() == "init" or _resembles(name, "__init__")


def may_be_replaced(trace: Trace, module: Instance) -> bool:
    """Whether some method of its owner puts another value into the attribute that holds it."""
    return any(
        as_text(each["name"]) in set(cls.changing_attributes())
        for each in trace.assignments(module)
        for cls in getattr(each["owner"], "lineage", ())
        if isinstance(cls, Class)
    )


def lacks_forward(module: Instance) -> bool:
    return "forward" not in module.slots and all(
        "forward" not in (*each.slots, *each.changing_attributes())
        if isinstance(each, Class)
        else each in (Api(MODULE), *_HOLDERS)
        for each in module.lineage
    )


def is_self_contained(trace: Trace, cls: object) -> bool:
    """Whether the class has its own `forward`, and no base class that might use its layers."""
    if not isinstance(cls, Class) or cls.node.source is not trace.module.source:
        return False
    methods = [each for each in cls.node.body if isinstance(each, ir.Function)]
    bases = [names_in(trace.module).dotted(each.value) for each in cls.node.bases]
    is_indirect = any(each.mentions & _INDIRECT for each in methods)
    return bases == [MODULE] and "forward" in cls.slots and not is_indirect


def attributes_read(module: ir.Module) -> set[str]:
    nodes = list(ir.walk(module))
    stored = {target for each in nodes if isinstance(each, ir.Assign) for target in each.targets}
    return {each.name for each in nodes if isinstance(each, ir.Attribute) and each not in stored}


class UnfitForward(NamedTuple):
    """`takes` and `gets` count the positional arguments after `self`."""

    class_name: str
    header: ir.Node
    parameter: str | None
    is_missing: bool
    takes: int
    gets: int


def unfit_forward(event: Event) -> UnfitForward | None:
    """For a call whose arguments do not fit. An invented module stands for its subclasses too."""
    function, passed, fault = event["callee"], event.passed, event.fault
    if not (isinstance(function, Function) and function.owner and passed and fault):
        return None
    module = as_module(passed.positional[0].value) if passed.positional else None
    if function.node.name != "forward" or not module or isinstance(module.node, ir.Class):
        return None
    takes = sum(each.kind == "positional" for each in function.node.parameters)
    return UnfitForward(
        function.owner.node.name,
        header(function.node),
        fault.facts["parameter"],
        fault.facts["is_missing"],
        takes - 1,
        len(passed.positional) - 1,
    )
