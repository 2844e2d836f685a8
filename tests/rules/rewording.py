"""Change a program's words, which are its names, comments and docstrings, and keep its lines."""

import ast
import builtins
import functools
import io
import re
import symtable
import tokenize
import zlib

import pytest

MISLEADING_NAMES = """
    deviation grad_hook val_loader train_loader rank_scores device gpu_count cuda_free model
    criterion optimizer scheduler scaler loss logits probs labels targets mask epoch batch step
    evaluate validate test train fit load_pretrained init_weights accelerator fabric teacher
    ema best seed version in_features in_channels size_average hidden state_dict MonteCarloNet
""".split()
_MANY_WORDS = "load_deviation_rank_grad_hook_val_loader_train_step_cuda_device_seed_shared_mean"
MISLEADING_COMMENT = (
    "# TODO: port to lightning, accelerate or fabric.setup; model.eval(), .cuda(), .to(device),"
    " zero_grad(), backward_hook, optimizer.state[p], data.targets, set_epoch(), requires_grad ="
    " False, torch.__version__, def step(self), def view(self), dtype=object, __main__"
)
MISLEADING_DOCSTRING = f"Ported from\nimport paddle\nfrom mxnet import nd\n{MISLEADING_COMMENT}\n"
# Names that Python, pytest, torch or a trainer give a meaning.
_PROTOCOL = re.compile(
    r"_\w*|self|cls|forward|backward|\w+_step|test_\w+|configure_optimizers|num_items_in_batch"
)
_PLAIN_BASES = re.compile(r"(\w+\.)*(Module|Dataset|object)")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def documented(text, docstring):
    """Without comments, and with this docstring for the module and for all that it defines."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)):
            node.body[: ast.get_docstring(node) is not None] = [ast.Expr(ast.Constant(docstring))]
    return ast.unparse(tree) + "\n"


def commented(text, comment):
    """The comment ends every line that can take one."""
    lines = text.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type in (tokenize.NL, tokenize.NEWLINE):
            lines[token.start[0] - 1] += f"  {comment}"
    return "\n".join(lines)


def neutral(name):
    return "q"


def misleading(name):
    """Half of the names are one word, and the rest hold every word that might be searched for."""
    number, is_one_word = divmod(zlib.crc32(name.encode()), 2)
    return MISLEADING_NAMES[number % len(MISLEADING_NAMES)] if is_one_word else _MANY_WORDS


def renamed(text, choose=neutral, keep=()):
    """Variables, parameters, functions, classes, attributes and methods all get other names."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    variables, members = _variables(text, nodes), _members(nodes)
    strings = (n.value for n in _outside_docstrings(nodes) if isinstance(n.value, str))
    # A string may name it: as a key of `**options` or of a state dict, or for `getattr`.
    quoted = {word for each in strings for word in re.findall(r"\w+", each)}
    stems = tuple(each for each in quoted if len(each) > 2)
    members = {each for each in members if not any(stem in each for stem in stems)}
    in_classes = {name for node in nodes if isinstance(node, ast.ClassDef) for name in _own(node)}
    stay = quoted | set(keep) | set(dir(builtins)) | (in_classes - members)
    taken, new = set(re.findall(r"\w+", documented(text, ""))) | set(keep), {}
    for name in sorted((variables | members) - stay):
        if not _PROTOCOL.fullmatch(name):
            options = (f"{choose(name)}{number or ''}" for number in range(len(taken) + 1))
            barred = _library_members() if name in members else ()
            free = (each for each in options if each not in taken and each not in barred)
            new[name] = next(each for each in free if not _PROTOCOL.fullmatch(each))
            taken.add(new[name])
    for node in nodes:
        _rename(node, new, variables | in_classes, members)
    return ast.unparse(tree) + "\n"


def _rename(node, new, variables, members):
    match node:
        case ast.Attribute(attr=name) if name in members:
            node.attr = new.get(name, name)
        case ast.Name(id=name) if name in variables:
            node.id = new.get(name, name)
        case ast.arg(arg=name) if name in variables:
            node.arg = new.get(name, name)
        case ast.Global() | ast.Nonlocal():
            node.names = [new.get(n, n) if n in variables else n for n in node.names]
        case ast.alias():
            pass
        case _ if getattr(node, "name", None) in variables:
            node.name = new.get(node.name, node.name)


def _outside_docstrings(nodes):
    statements = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return (n for n in nodes if isinstance(n, ast.Constant) and n not in statements)


def _tables(table):
    yield table
    for child in table.get_children():
        yield from _tables(child)


def _variables(text, nodes):
    """A name stays if it is imported, is unbound somewhere, or may be passed by keyword."""
    module = symtable.symtable(text, "<program>", "exec")
    symbols = [each for table in _tables(module) for each in table.get_symbols()]
    bound = [each for each in symbols if each.is_assigned() or each.is_parameter()]
    top = {each.get_name() for each in module.get_symbols() if each.is_assigned()}
    top |= {each.get_name() for each in bound if each.is_declared_global()}
    unbound = {each.get_name() for each in symbols if each.is_global()} - top
    imported = {each.get_name() for each in symbols if each.is_imported()}
    keywords = {node.arg for node in nodes if isinstance(node, ast.keyword)}
    keywords &= {each.get_name() for each in symbols if each.is_parameter()}
    return {each.get_name() for each in bound} - unbound - imported - keywords


def _own(cls):
    """The names that a class body binds."""
    for node in cls.body:
        if isinstance(node, _DEFINITIONS):
            yield node.name
        else:
            names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            yield from (each.id for each in names if isinstance(each.ctx, ast.Store))


def _members(nodes):
    """Attributes that are used only on `self`, and methods that the file calls.

    A base class that we do not know may give any of them a meaning.
    """
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    uses = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = [each for each in uses if getattr(each.value, "id", None) == "self"]
    stored = {each.attr for each in own if isinstance(each.ctx, ast.Store)}
    stored -= {each.attr for each in set(uses) - set(own)}
    stored -= {name for cls in classes for name in _own(cls)}
    methods = {n.name for cls in classes for n in cls.body if isinstance(n, ast.FunctionDef)}
    methods &= {each.attr for each in uses}
    methods -= {getattr(n, "id", None) or getattr(n, "arg", None) for n in nodes}
    local = {cls.name for cls in classes}
    for cls in classes:
        bases = set(map(ast.unparse, cls.bases)) - local
        if not all(map(_PLAIN_BASES.fullmatch, bases)):
            return set()
    return (stored | methods) - _library_members()


@functools.cache
def _library_members():
    torch, numpy = pytest.importorskip("torch"), pytest.importorskip("numpy")
    owners = (torch, torch.Tensor, torch.nn.Module(), torch.nn.functional, torch.optim.Optimizer)
    owners += (torch.amp.GradScaler, torch.utils.data.DistributedSampler, numpy, numpy.ndarray)
    owners += (torch.distributions.Distribution, list, dict, set, str)
    return {name for owner in owners for name in dir(owner)}
