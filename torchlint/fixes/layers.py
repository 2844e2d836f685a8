"""Fixes for how a module or a layer is built."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.domain.shapes import same
from torchlint.domain.tensors import Tensor, presumed
from torchlint.domain.values import NONE, Value, items_of
from torchlint.facts.callers import has_one_caller, is_same_for_all
from torchlint.facts.layers import construction, shape_given
from torchlint.facts.modules.classes import LOSS_BASE, constructor_arguments, is_plainly_data
from torchlint.facts.modules.instances import as_module
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.libraries.pytorch.nn.containers import SEQUENTIAL
from torchlint.libraries.pytorch.versions.table import lookup
from torchlint.syntax import ir
from torchlint.syntax.names import names_in

_PLAIN = ("ReLU", "LeakyReLU", "GELU", "SiLU", "ELU", "Sigmoid", "Tanh", "Softplus", "Flatten")


def _has_state_for_old_layout(run: Event) -> bool:
    """Whether its first state has a row for each item of dimension 1, and so would not fit."""
    given, state = shape_given(run, "input"), run.args.get("hx", NONE)
    parts = items_of(state)
    like = presumed(parts.values[0] if parts and parts.values else state)
    if like is None or like.shape.rank != 3 or given.rank != 3:
        return False
    rows, (first, second, _) = like.shape.dims[1], given.dims
    return same(rows, second) and not same(rows, first)


def set_batch_first(run: Event, trace: Trace) -> Fix | None:
    if "hx" in run.given and _has_state_for_old_layout(run):
        return None
    made = construction(run.layer, trace)
    if made and "batch_first" not in made.args:  # a stack has the layout of its layer
        made = construction(made.args.get("encoder_layer") or made.args.get("decoder_layer"), trace)
    if made is None or "batch_first" in made.given or not isinstance(made.node, ir.Call):
        return None
    entry, version = lookup(made.op), trace.torch_version
    if entry and version and not entry.takes("batch_first", version):
        return None
    is_here = made.node.source is trace.module.source
    edits = build.add_argument(made.node, "batch_first=True") if is_here else None
    return build.make_fix("pass `batch_first=True`", edits, safe=False)


def instantiate(trace: Trace, module: Instance) -> Fix | None:
    """Only for a loss or an activation, with no settings to tell apart from the tensors."""
    call, is_loss = module.node, module.is_a(LOSS_BASE)
    if not isinstance(call, ir.Call) or not (is_loss or module.class_name in _PLAIN):
        return None
    if [each.keyword or each.star for each in call.arguments] != [""] * (2 if is_loss else 1):
        return None
    is_named = call.callee.text.endswith(module.class_name)  # and not through a variable
    if not is_named or names_in(trace.module).called(call) != f"torch.nn.{module.class_name}":
        return None
    if any(each.layer is module for each in trace.events):
        return None  # it is used as a module too
    made = construction(module, trace)
    value, node = constructor_arguments(made)[-1] if made else (NONE, None)  # it might be a setting
    is_tensor = isinstance(value, Tensor) and not value.is_inferred and is_plainly_data(value)
    is_proven = made is not None and is_tensor and is_same_for_all(trace, made, node)
    return build.make_fix("make an instance", build.append(call.callee, "()"), safe=is_proven)


def spread_layers(trace: Trace, event: Event, value: Value, node: ir.Node | None) -> Fix | None:
    call, items = event.node, items_of(value)
    if not (node and items and isinstance(call, ir.Call) and all(map(as_module, items.values))):
        return None
    argument = next((each for each in call.arguments if each.value is node), None)
    if argument is None or event.op != SEQUENTIAL:
        return None
    is_proven = is_same_for_all(trace, event, node)  # else it may be a module, or a dict of them
    if argument.star or not (is_proven or has_one_caller(trace, event)):
        return None
    return build.make_fix(
        "spread it with `*`", build.insert(call, argument.start, "*"), safe=is_proven
    )


def build_each_layer(node: ir.Node) -> Fix | None:
    match node:
        case ir.Binary(left=ir.Display(kind="list", items=[ir.Call() as layer]), right=times):
            if all(getattr(each, "name", "") != "_" for each in ir.walk(layer)):
                edits = build.replace(node, f"[{layer.text} for _ in range({times.text})]")
                return build.make_fix("build one for each place", edits, safe=False)
    return None
