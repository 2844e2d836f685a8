"""The public API of one release."""

import ast
import re
from collections import defaultdict
from dataclasses import dataclass

from scripts.api_table.signatures import from_python, merged, native_overloads
from scripts.api_table.wheel import Binding, Declaration, Wheel, statements

NAMESPACES = """
    torch torch.accelerator torch.amp torch.autograd torch.autograd.function
    torch.autograd.functional torch.autograd.gradcheck torch.backends torch.compiler torch.cuda
    torch.cuda.amp torch.distributed torch.distributions torch.fft torch.func torch.hub torch.jit
    torch.linalg torch.mps torch.nn torch.nn.attention torch.nn.functional torch.nn.init
    torch.nn.modules torch.nn.parallel torch.nn.parameter torch.nn.utils
    torch.nn.utils.parametrizations torch.nn.utils.rnn torch.optim torch.optim.lr_scheduler
    torch.optim.swa_utils torch.special torch.testing torch.utils torch.utils.checkpoint
    torch.utils.data torch.utils.data.dataloader torch.utils.data.dataset
    torch.utils.data.distributed torch.utils.data.sampler
""".split()
CLASSES = ("torch.nn.Module", "torch.optim.Optimizer")  # listed with their methods, like Tensor

# Decorators known to pass arguments through unchanged. Any other hides the signature.
_WITHOUT_INPUT = {"condition", "repeats", "repeats * output_size?"}  # `where`, `repeat_interleave`
_TRANSPARENT = re.compile(
    "deprecated|contextmanager|no_grad|weak_|_logger|disable_dynamo|exposed_in|lru_cache"
    "|_handle_torch_function|final|_copy_to_script_wrapper"
)
_STUBS = ("torch/__init__.pyi", "torch/_C/__init__.pyi", "torch/_C/_VariableFunctions.pyi")
_TENSOR_STUBS = ("Tensor", "_TensorBase", "TensorBase")


@dataclass
class Fact:
    kind: str  # see `Kind` in torchlint/libraries/pytorch/versions/table.py
    signature: str = ""
    deprecated: bool = False
    raises: bool = False  # a stub that only says that it was removed


def snapshot(wheel: Wheel) -> dict[str, Fact]:
    """Facts by dotted name. A module's name ends with a dot: `torch.fft` was a function too."""
    reader = _Reader(wheel)
    facts = reader.natives()
    for module in filter(wheel.files.__contains__, NAMESPACES):
        submodules = wheel.submodules(module)
        facts[f"{module}."] = Fact("namespace")
        for name in submodules:
            facts.setdefault(f"{module}.{name}.", Fact("module"))
        for name, binding in wheel.namespace(module).items():
            fact = reader.describe(wheel.follow(binding))
            is_known = name in submodules or f"{module}.{name}" in facts
            if not (is_known and fact.kind in ("value", "stray")):
                facts[f"{module}.{name}"] = fact
    for owner in ("torch.Tensor", *CLASSES):
        module, _, name = owner.rpartition(".")
        methods = reader.methods(wheel.follow(wheel.namespace(module)[name]))
        facts |= {f"{owner}.{name}": fact for name, fact in methods.items()}
    return {name: fact for name, fact in facts.items() if "._" not in name}


class _Reader:
    def __init__(self, wheel: Wheel) -> None:
        self.wheel = wheel
        self.overloads = native_overloads(wheel.native_strings)
        self.stubs: dict[str, set[str]] = defaultdict(set)
        self.values: set[str] = set()
        for file in _STUBS:
            for node in statements(wheel.tree(file).body):
                if isinstance(node, ast.ClassDef) and node.name in _TENSOR_STUBS:
                    for member in node.body:
                        self._read_stub("torch.Tensor", member)
                elif file != "torch/_C/__init__.pyi":
                    self._read_stub("torch", node)
        # The oldest wheels have no stubs, and the stubs of the next ones have gaps.
        for name in re.findall(r"add_docstr\(\s*torch\.(\w+),", wheel.text("torch/_torch_docs.py")):
            self.stubs[f"torch.{name}"] |= set()
        for name in re.findall(
            r"""add_docstr_all\(\s*['"](\w+)""", wheel.text("torch/_tensor_docs.py")
        ):
            self.stubs[f"torch.Tensor.{name}"] |= set()

    def _read_stub(self, owner: str, node: ast.stmt) -> None:
        if isinstance(node, ast.AnnAssign | ast.ClassDef):
            name = node.name if isinstance(node, ast.ClassDef) else ast.unparse(node.target)
            self.values.add(f"{owner}.{name}")
        elif isinstance(node, ast.FunctionDef):
            decorators = [ast.unparse(each) for each in node.decorator_list]
            if "property" in decorators:
                self.values.add(f"{owner}.{node.name}")
            else:
                is_method = owner != "torch" and "staticmethod" not in decorators
                self.stubs[f"{owner}.{node.name}"].add(from_python(node, is_method=is_method))

    def natives(self) -> dict[str, Fact]:
        facts = {name: self.native(*name.rsplit(".", 1)) for name in list(self.stubs)}
        return facts | {name: Fact("value") for name in self.values}

    def native(self, owner: str, name: str) -> Fact:
        """The parser's own overloads where the library has them, since the stubs often differ."""
        found = self.overloads.get(name, set())
        as_function = {each for each in found if re.search(r"\b(input|out)\b", each)}
        if owner == "torch.Tensor":
            found = found - as_function
        elif f"torch.Tensor.{name}" in self.stubs and as_function:
            found = as_function | (found & _WITHOUT_INPUT)
        stubs = self.stubs.get(f"{owner}.{name}", set())
        if not found and self.wheel.version < (1, 13):
            return Fact("native")
        return Fact("native", merged(found or stubs))

    def describe(self, binding: Binding | None, *, is_method: bool = False) -> Fact:
        if binding is None or not binding.module.startswith("torch"):
            return Fact("stray")
        node = binding.node
        if binding.module.startswith("torch._C"):
            return Fact("value")
        if isinstance(node, ast.FunctionDef):
            signature = from_python(node, is_method=is_method)
            signature = merged({signature}) if _is_plain(node) else ""
            return Fact("function", signature, _is_deprecated(node), _only_raises(node))
        if isinstance(node, ast.ClassDef):
            return self._describe_class(binding, node)
        return self._describe_value(binding.module, node)

    def _describe_value(self, module: str, node: ast.AST | None) -> Fact:
        match node:
            case ast.Call(func=ast.Name(id="_add_docstr"), args=[inner, *_]):
                return self._describe_value(module, inner)
            case ast.Call(func=ast.Name(id="_make_deprecate"), args=[inner]):
                signature = self.describe(self.wheel.evaluate(module, inner)).signature
                return Fact("function", signature, deprecated=True)
            case ast.Call(keywords=keywords) if "boolean_dispatch" in ast.unparse(node.func):
                inner = next(each.value for each in keywords if each.arg == "if_false")
                return self.describe(self.wheel.evaluate(module, inner))
            case ast.Attribute(attr=name) if (
                re.fullmatch(
                    r"torch|(torch\._C\.)?_(nn|linalg|fft|special)", ast.unparse(node.value)
                )
                and name in self.overloads
            ):
                return self.native("torch", name)
        return Fact("value")

    def _describe_class(self, binding: Binding, node: ast.ClassDef) -> Fact:
        lineage = self._lineage(binding)
        found = [self._find(lineage, name) for name in ("__init__", "__new__")]
        constructors = [each[-1] for each in found if each]
        deprecated = _is_deprecated(node) or any(map(_is_deprecated, constructors))
        if not _is_plain(node):
            return Fact("class", "", deprecated)
        # The recurrent layers take anything, and declare what they mean in an overload.
        if len(found[0]) > 1 and from_python(found[0][-1], is_method=True) == "... **":
            return Fact("class", merged({from_python(found[0][0], is_method=True)}), deprecated)
        if not constructors and node.name == "Sampler":  # its constructor was dropped
            return Fact("class", merged({""}))
        signatures = {from_python(each, is_method=True) for each in constructors}
        is_plain = all(map(_is_plain, constructors))
        return Fact("class", merged(signatures) if is_plain else "", deprecated)

    def _lineage(self, binding: Binding | None) -> list[ast.ClassDef]:
        """A class and its Python bases, nearest first."""
        if not binding or not isinstance(binding.node, ast.ClassDef):
            return []
        if binding.module.startswith("torch._C"):
            return []
        bases = (self.wheel.evaluate(binding.module, base) for base in binding.node.bases)
        inherited = [each for base in bases if base != binding for each in self._lineage(base)]
        return [binding.node, *reversed(dict.fromkeys(reversed(inherited)))]

    def _find(self, lineage: list[ast.ClassDef], name: str) -> list[ast.FunctionDef]:
        for each in lineage:
            functions = (node for node in each.body if isinstance(node, ast.FunctionDef))
            if found := [node for node in functions if node.name == name]:
                return found
        return []

    def methods(self, binding: Binding | None) -> dict[str, Fact]:
        assert binding and isinstance(binding.node, ast.ClassDef)
        facts = {}
        for node in statements(binding.node.body):
            if isinstance(node, ast.FunctionDef):
                facts[node.name] = self.describe(Binding(binding.module, node), is_method=True)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                facts[ast.unparse(target)] = Fact("value")
        if "to" in facts:  # `Module.to` hands its arguments to the parser of `Tensor.to`
            facts["to"] = self.native("torch.Tensor", "to")
        return {name: fact for name, fact in facts.items() if name.isidentifier()}


def _is_plain(node: Declaration) -> bool:
    callees = (each.func if isinstance(each, ast.Call) else each for each in node.decorator_list)
    return all(_TRANSPARENT.search(ast.unparse(each)) for each in callees)


def _is_deprecated(node: Declaration) -> bool:
    """Whether every call warns of a deprecation, in a category that Python shows by default."""
    branches = (each.body + each.orelse for each in node.body if isinstance(each, ast.If))
    # The last statement of an `else` counts: some warnings are worded by Python version.
    body = [*node.body, *(each[-1] for each in branches if len(each) == 2 and _warns(each[0]))]
    calls = [ast.unparse(each) for each in (*node.decorator_list, *filter(_warns, body))]
    return any("deprecated" in each and "DeprecationWarning" not in each for each in calls)


def _warns(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and ast.unparse(node).startswith("warnings.warn")


def _only_raises(node: ast.FunctionDef) -> bool:
    text = ast.unparse(node.body[-1]) if len(node.body) <= 2 else ""
    if len(node.body) == 2 and "_linalg_utils" in ast.unparse(node.body[0]):
        return True  # a Tensor method that forwards to such a stub
    return text.startswith("raise") and ("removed" in text or "is deprecated" in text)
