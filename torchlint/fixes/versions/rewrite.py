"""The tools of a codemod. Each raises `Declined` when the fix cannot be made."""

from collections.abc import Callable
from itertools import combinations, dropwhile

from torchlint.facts.variables import home_of, is_builtin
from torchlint.facts.versions.uses import Use
from torchlint.fixes import build
from torchlint.fixes.edit import Fix
from torchlint.fixes.effects import can_swap, has_no_effect
from torchlint.fixes.imports import READ_ANY_VARIABLE, spell
from torchlint.libraries.pytorch.versions.signature import Arguments, parse_signature
from torchlint.libraries.pytorch.versions.status import is_available
from torchlint.libraries.pytorch.versions.table import lookup
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors
from torchlint.syntax.names import names_in


class Declined(Exception):
    """The code has a form that the codemod cannot be sure of."""


class Rewrite:
    """The edits that migrate one use."""

    def __init__(self, use: Use) -> None:
        self.use = use
        self.module = use.module
        self.safe = use.is_certain()
        self.bound: list[ir.Node] = []
        self.edits: list[build.Edits | None] = []

    @property
    def call(self) -> ir.Call:
        if self.use.call is None:
            raise Declined
        return self.use.call

    def bind(self, notation: str, *, reorders: bool = False) -> dict[str, ir.Node]:
        """The call's arguments by parameter. A method's receiver comes first.

        Say if the new call `reorders` the positional ones. Keywords may always move.
        """
        signature, arguments = parse_signature(notation), self.call.arguments
        positional = [self.use.receiver] if self.use.receiver else []
        positional += [each.value for each in arguments if not each.keyword]
        named = {each.keyword: each.value for each in arguments if each.keyword}
        given = Arguments(len(positional), tuple(named))
        if any(each.star for each in arguments) or signature.complaint(given):
            raise Declined
        self.bound = [*positional, *named.values()]
        moved = self.bound if reorders else list(named.values())
        self.safe &= all(can_swap(self.module, *pair) for pair in combinations(moved, 2))
        return dict(zip(signature.positional, positional, strict=False)) | named

    def spell(self, dotted: str) -> str:
        spelling = spell(self.module, self.use.node, dotted)
        if not spelling or not is_available(dotted, self.use.version):
            raise Declined
        self.edits.append(spelling.edits)
        return spelling.text

    def builtin(self, word: str) -> str:
        if not is_builtin(self.module, self.use.node, word):
            raise Declined
        return word

    def calling(self, dotted: str, *values: ir.Node | str, **named: ir.Node | str | None) -> str:
        """The text of a call that the target version accepts. A keyword of None is left out."""
        keywords = {name: value for name, value in named.items() if value is not None}
        entry, given = lookup(dotted), Arguments(len(values), tuple(keywords))
        if entry and not entry.accepts(given, self.use.version):
            raise Declined
        texts = [*map(_text, values), *(f"{name}={_text(each)}" for name, each in keywords.items())]
        return f"{self.spell(dotted)}({', '.join(texts)})"

    def replace(self, node: ir.Node, text: str) -> None:
        self.edits.append(build.replace_expression(self.module, node, text))

    def rename(self, dotted: str) -> None:
        """Change the name and nothing else, in the user's own spelling where that still holds."""
        node, (owner, _, word) = self.use.node, dotted.rpartition(".")
        if not is_available(dotted, self.use.version):
            raise Declined
        if isinstance(node, ir.Attribute) and self.use.name.rpartition(".")[0] == owner:
            self.edits.append(build.rename_attribute(node, word))
        else:
            self.replace(node, self.spell(dotted))

    def rename_type(self, dotted: str) -> None:
        """Rename in `isinstance` or an annotation. An alias or a base class might be called."""
        around = ancestors(self.module, self.use.node)
        match list(dropwhile(lambda each: isinstance(each, (ir.Display, ir.Binary)), around)):
            case [ir.Argument() as kind, ir.Call(callee=ir.Name(name="isinstance")) as call, *_]:
                is_test = kind is not call.arguments[0]
            case _:
                is_test = False
        if not is_test and not is_annotation(self.module, self.use.node):
            raise Declined
        self.rename(dotted)

    def replace_first_result(self, text: str, field: str) -> None:
        """The old call gave a pair; `text` is its first half, and the second must go unused."""
        match ancestors(self.module, self.call)[0]:
            case ir.Subscript(index=ir.Literal(value=0)) as first:
                self.replace(first, text)
            case ir.Attribute(name=name) as first if name == field:
                self.replace(first, text)
            case ir.Assign(targets=[ir.Display(items=[kept, ir.Name() as rest]) as pair]):
                if self.is_read(rest) or isinstance(kept, ir.Starred):
                    raise Declined
                self.edits.append(build.replace(pair, kept.text))
                self.replace(self.call, text)
            case _:
                raise Declined

    def is_read(self, variable: ir.Name) -> bool:
        """Whether the file may read it: by name, as a class's attribute, or in `locals()`."""
        names = names_in(self.module)
        scope = names.scope_at(variable)
        is_listed = isinstance(scope.node, ir.Class) or not READ_ANY_VARIABLE.isdisjoint(scope.uses)
        return names.is_read(scope, variable.name) or (is_listed and variable.name != "_")

    def is_exported(self, variable: ir.Name) -> bool:
        home = home_of(self.module, variable)
        return variable.name != "_" and (home is None or home.node is self.module)


Codemod = Callable[[Rewrite], None]


def fix_by(codemod: Codemod, use: Use, title: str) -> Fix | None:
    rewrite = Rewrite(use)
    try:
        codemod(rewrite)
    except Declined:
        return None
    written = "".join(each.text for edits in rewrite.edits for each in edits or ())
    if any(not has_no_effect(each) and each.text not in written for each in rewrite.bound):
        return None  # it would drop a call
    return build.make_fix(title, *rewrite.edits, safe=rewrite.safe)


def is_annotation(module: ir.Module, node: ir.Node) -> bool:
    for parent in ancestors(module, node):
        if node in (getattr(parent, field, None) for field in ("annotation", "returns")):
            return True
        node = parent
    return False


def flag(node: ir.Node | None, default: bool) -> bool:
    """The value of an argument that must be a literal truth value, or absent."""
    if node is None:
        return default
    if not isinstance(node, ir.Literal):
        raise Declined
    return bool(node.value)


def choice(node: ir.Node | None, default: bool, if_true: str, if_false: str) -> str:
    """The text that picks between two values, by an argument that may be a literal or absent."""
    if node is None or isinstance(node, ir.Literal):
        return if_true if flag(node, default) else if_false
    return f"{if_true} if {build.operand(node, 'if')} else {if_false}"


def _text(value: ir.Node | str) -> str:
    return value if isinstance(value, str) else build.operand(value, ",")
