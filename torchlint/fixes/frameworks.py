"""Repairs of code that uses Lightning or Transformers. Each changes results, so none is safe."""

import difflib
from collections.abc import Iterable

from torchlint.domain.events import ASSIGN, Event, Region
from torchlint.domain.objects import Instance, mapping_of
from torchlint.domain.tensors import presumed
from torchlint.domain.values import TRUE, Const, Value, as_text, pairs
from torchlint.facts.frameworks.lightning import loss_variable
from torchlint.facts.frameworks.transformers import shifted_labels
from torchlint.facts.graph import likely_carries_graph
from torchlint.facts.order import function_of, held_by, held_within
from torchlint.facts.provenance import origin, upstream
from torchlint.facts.trace import Trace, identity, once
from torchlint.facts.variables import is_builtin, rebinding_is_seen
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.readers import is_deleted
from torchlint.libraries.frameworks.lightning import FIT, LOG, LOG_DICT
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in


def _has_rival(trace: Trace, step: Region, loss: Value) -> bool:
    """Whether another variable holds a number with a graph that does not go into this one."""
    terms = set(map(identity, upstream(loss)))
    values = (each["value"] for each in held_by(trace.find(ASSIGN), step) if each.region is step)
    others = (presumed(each) for each in values if identity(each) not in terms)
    return any(each and each.shape.rank == 0 and likely_carries_graph(each) for each in others)


def return_loss(trace: Trace, function: ir.Function, step: Region) -> Fix | None:
    """The variable must still hold one number with a graph when the step ends."""
    name, last = loss_variable(trace, step), function.body[-1]
    if name is None or is_deleted(function, name):
        return None
    loss = [each for each in trace.assignments_to(name) if each.region is step][-1]["value"]
    like = presumed(loss)
    if not likely_carries_graph(loss) or (like and any(each != 1 for each in like.shape.dims)):
        return None
    if _has_rival(trace, step, loss):
        return None
    code = f"return {name}"
    if isinstance(last, ir.Return):
        edits = build.replace(last, code)
    else:
        edits = build.insert_after(trace.module, last, code)
    return build.make_fix(f"return `{name}`", edits, safe=False)


def _keys_logged(events: Iterable[Event]) -> set[str]:
    keys: list[Value] = []
    for each in events:
        if each.op == LOG:
            keys.append(each["name"])
        elif logged := mapping_of(each["dictionary"]):
            keys += (key for key, _ in pairs(logged))
    return set(filter(None, map(as_text, keys)))


def monitor_closest(trace: Trace, fit: Event, key: Const) -> Fix | None:
    """Of the keys that this fit logs, unless the same text is right for another."""
    logs = trace.find(LOG, LOG_DICT)
    own = sorted(_keys_logged(held_within(logs, fit)))
    close = difflib.get_close_matches(str(key.value), own, n=1)
    if not close or not isinstance(key.node, ir.Literal):
        return None
    for other in trace.find(FIT):
        if key.value in _keys_logged(held_within(logs, other)):
            return None
    return build.make_fix(
        f"monitor `{close[0]}`", build.replace(key.node, f'"{close[0]}"'), safe=False
    )


def load_on_class(trace: Trace, event: Event, call: ir.Call) -> Fix | None:
    owner = call.callee.value if isinstance(call.callee, ir.Attribute) else call.callee
    if not isinstance(owner, (ir.Name, ir.Attribute)) or not is_builtin(trace.module, call, "type"):
        return None
    is_seen = not isinstance(owner, ir.Name) or rebinding_is_seen(trace.module, owner, call)
    if event.dropped and not is_seen:
        return None
    rebinding = f"{owner.text} = " if event.dropped else ""
    edits = build.replace(owner, f"{rebinding}type({owner.text})")
    return build.make_fix("call it on the class", edits, safe=False)


def step_each_batch(trace: Trace, scheduler: Instance) -> Fix | None:
    """Where the scheduler's name stands in a `return`, in a list or under a key."""
    named = trace.assignments(scheduler)
    function = next(
        (e for e in ancestors(trace.module, scheduler.node) if isinstance(e, ir.Function)), None
    )
    if not named or function is None:
        return None
    returned = ir.walk(*(each for each in ir.walk(function) if isinstance(each, ir.Return)))
    uses = [e for e in returned if isinstance(e, ir.Name) and e.text == named[0].node.text]
    edits = None
    match ancestors(trace.module, uses[0])[:1] if len(uses) == 1 else ():
        case [ir.Pair(key=ir.Literal(value="scheduler"))]:
            edits = build.insert(uses[0], uses[0].end, ', "interval": "step"')
        case [ir.Pair(key=ir.Literal(value="lr_scheduler")) | ir.Display(kind="list")]:
            edits = build.wrap(uses[0], '{"scheduler": ', ', "interval": "step"}')
    return build.make_fix("step it with each batch", edits, safe=False)


def resize_embeddings(trace: Trace, addition: Event, call: Event) -> Fix | None:
    """After the later of the two, where both are statements of one block."""
    load, tokenizer = origin(call.receiver), addition.given.get("self")
    named = trace.assignments(call.receiver)
    if not (load and tokenizer and named and load.region is addition.region):
        return None
    statements = [ancestors(trace.module, each.node)[:2] for each in (load, addition)]
    if not all(len(each) == 2 for each in statements):
        return None
    (first, parent), (second, _) = statements
    if second not in (block_in(parent, first) or ()):
        return None
    code = f"{named[0].node.text}.resize_token_embeddings(len({tokenizer.text}))"
    edits = build.insert_after(trace.module, max(first, second, key=lambda each: each.start), code)
    return build.make_fix("resize the embeddings", edits, safe=False)


def _tokens_written(call: Event) -> ir.Node | None:
    if not isinstance(call.node, ir.Call) or not call.node.arguments:
        return None
    argument = call.node.keyword("input_ids") or call.node.arguments[0]
    return argument.value if argument.keyword in (None, "input_ids") and not argument.star else None


def label_with_inputs(trace: Trace, call: Event) -> Fix | None:
    """Not where another caller passes other labels, or none."""
    runs = {each for each in trace.at(call.node) if each.op == call.op}
    if not runs <= _with_shifted_labels(trace):
        return None
    tokens = _tokens_written(call)
    labels = call.node.keyword("labels") if isinstance(call.node, ir.Call) else None
    edits = build.replace(labels.value, tokens.text) if labels and tokens else None
    return build.make_fix("label with the inputs", edits, safe=False)


@once
def _with_shifted_labels(trace: Trace) -> set[Event]:
    return set(shifted_labels(trace))


def _names_encoding(trace: Trace, holder: ir.Node, call: Event, tokenizing: Event) -> bool:
    """Whether it is the tokenizer's own result, and not some holder of the tokens alone."""
    encoding = tokenizing.result
    names = {each.node.text for each in trace.assignments(encoding)}
    names.update(name for name, each in function_of(call).parameters.items() if each is encoding)
    return holder.text in names or holder.contains(tokenizing.node)


def pass_mask(trace: Trace, call: Event, tokenizing: Event) -> Fix | None:
    tokens = _tokens_written(call)
    if not isinstance(call.node, ir.Call) or not isinstance(tokens, (ir.Subscript, ir.Attribute)):
        return None
    asked = tokenizing.passed.keywords.get("return_attention_mask") if tokenizing.passed else None
    if (asked and asked.value != TRUE) or not _names_encoding(
        trace, tokens.value, call, tokenizing
    ):
        return None
    before, key, after = tokens.text.rpartition("input_ids")
    if not key or len(before) < len(tokens.value.text):
        return None
    edits = build.add_argument(call.node, f"attention_mask={before}attention_mask{after}")
    return build.make_fix("pass the mask", edits, safe=False)


def rename_if_free(trace: Trace, argument: ir.Node, name: str) -> build.Edits | None:
    """A keyword that is there twice does not compile."""
    match argument, ancestors(trace.module, argument)[:1]:
        case ir.Argument(), [ir.Call() as call] if not call.keyword(name):
            return build.rename_keyword(argument, name)
    return None
