"""Repairs of code that uses Lightning or Transformers. Each changes results, so none is safe."""

from torchlint.domain.events import Event
from torchlint.domain.objects import Instance
from torchlint.facts.provenance import origin
from torchlint.facts.trace import Trace
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, block_in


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


def label_with_inputs(call: Event) -> Fix | None:
    tokens = _tokens_written(call)
    labels = call.node.keyword("labels") if isinstance(call.node, ir.Call) else None
    edits = build.replace(labels.value, tokens.text) if labels and tokens else None
    return build.make_fix("label with the inputs", edits, safe=False)


def pass_mask(call: Event) -> Fix | None:
    tokens = _tokens_written(call)
    if not (
        tokens
        and isinstance(call.node, ir.Call)
        and isinstance(tokens, (ir.Subscript, ir.Attribute))
    ):
        return None
    mask = tokens.text.replace("input_ids", "attention_mask")
    edits = build.add_argument(call.node, f"attention_mask={mask}") if mask != tokens.text else None
    return build.make_fix("pass the mask", edits, safe=False)
