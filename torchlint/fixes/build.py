"""Small builders of edits, and `make_fix`, which joins them.

A builder keeps every comment. Where it cannot, or where the result would not parse, it returns
None, and `make_fix` then returns None too.
"""

import ast
import re
import warnings

from torchlint.fixes.edit import Edit, Fix
from torchlint.syntax import ir
from torchlint.syntax.ancestry import ancestors, first_offset, statement_of

Edits = tuple[Edit, ...]

# Python's operators from the loosest to the tightest. "." is any call, subscript or attribute.
_LEVELS = (
    ",", "if", "or", "and", "not", "< <= > >= == != in is", "|", "^", "&", "<< >>", "+ -",
    "* / // % @", "~", "**", "await", ".",
)  # fmt: skip
_BINDING = {operator: rank for rank, level in enumerate(_LEVELS) for operator in level.split()}
_BINDING |= {"not in": _BINDING["in"], "is not": _BINDING["in"]}
_AST_OPERATORS: dict[type, str] = {
    ast.NamedExpr: ",", ast.Yield: ",", ast.YieldFrom: ",", ast.IfExp: "if", ast.Lambda: "if",
    ast.Or: "or", ast.And: "and", ast.Not: "not", ast.Compare: "in", ast.BitOr: "|",
    ast.BitXor: "^", ast.BitAnd: "&", ast.LShift: "<<", ast.RShift: "<<", ast.Add: "+",
    ast.Sub: "+", ast.Mult: "*", ast.Div: "*", ast.FloorDiv: "*", ast.Mod: "*", ast.MatMult: "*",
    ast.UAdd: "~", ast.USub: "~", ast.Invert: "~", ast.Pow: "**", ast.Await: "await",
}  # fmt: skip
_COMMENT = re.compile(r"#[^\n]*")
_COMMA = re.compile(r"(?:\s|\\|#[^\n]*\n)*,")
_REST_OF_LINE = re.compile(r"[ \t]*;?[ \t]*(#[^\n]*)?$", re.MULTILINE)


def make_fix(title: str, *parts: Edits | None, safe: bool) -> Fix | None:
    if any(part is None for part in parts):
        return None
    return Fix(title, tuple(dict.fromkeys(edit for part in parts for edit in part or ())), safe)


def splice(node: ir.Node, start: int, end: int, text: str) -> Edits | None:
    """Replace a span of the file that `node` is in."""
    if node.source.text.count("#", start, end) > text.count("#"):
        return None
    return (Edit(node.source, start, end, text),)


def insert(node: ir.Node, offset: int, text: str) -> Edits:
    return (Edit(node.source, offset, offset, text),)


def replace(node: ir.Node, text: str) -> Edits | None:
    return splice(node, node.start, node.end, text)


def replace_expression(module: ir.Module, node: ir.Node, text: str) -> Edits | None:
    """Like `replace`, with parentheses if the code around `node` binds tighter than `text`."""
    binding = _binding_of(text)
    enclosed = _is_enclosed(node) and (binding > 0 or "\n" in text)
    bare = enclosed or binding >= _binding_needed(module, node)
    return replace(node, text if bare else f"({text})")


def operand(node: ir.Node, operator: str = ".") -> str:
    """The text of `node`, fit to stand on either side of `operator`, or before a dot."""
    needed = min(_BINDING[operator] + 1, _BINDING["."])
    return node.text if _binding_of(node.text) >= needed else f"({node.text})"


def append(node: ir.Node, suffix: str) -> Edits:
    """Add a suffix such as `.item()` to an expression."""
    if _binding_of(node.text) == _BINDING["."]:
        return insert(node, node.end, suffix)
    return wrap(node, "(", f"){suffix}")


def wrap(node: ir.Node, before: str, after: str) -> Edits:
    return insert(node, node.start, before) + insert(node, node.end, after)


def rename_attribute(node: ir.Attribute, name: str) -> Edits:
    return (Edit(node.source, node.end - len(node.name), node.end, name),)


def rename_keyword(argument: ir.Argument, name: str) -> Edits:
    end = argument.start + len(argument.keyword or "")
    return (Edit(argument.source, argument.start, end, name),)


def make_keyword(call: ir.Call, argument: ir.Argument, name: str) -> Edits | None:
    """Name a positional argument. It must be the last positional one."""
    later = call.arguments[call.arguments.index(argument) + 1 :]
    if argument.star or argument.keyword or call.keyword(name) or any(map(_is_positional, later)):
        return None
    if _needs_own_parentheses(call, argument):
        return wrap(argument, f"{name}=(", ")")
    return insert(argument, argument.start, f"{name}=")


def add_argument(call: ir.Call, text: str) -> Edits | None:
    """Add `text`, such as `dim=1`, after the last argument, on its own line if they have theirs."""
    if not call.arguments:
        return insert(call, call.end - 1, text)
    last, keyword = call.arguments[-1], re.match(r"(\w+)=(?!=)", text)
    if call.keyword(keyword[1]) if keyword else not _is_positional(last):
        return None
    if _needs_own_parentheses(call, last):
        return wrap(last, "(", f"), {text}")
    comma, indent = _COMMA.match(call.source.text, last.end), indent_of(last)
    line_end = comma and _REST_OF_LINE.match(call.source.text, comma.end())
    if line_end and indent is not None:
        return insert(call, line_end.end(), f"\n{indent}{text},")
    return insert(call, last.end, f", {text}")


def remove_argument(call: ir.Call, *arguments: ir.Argument) -> Edits:
    """Remove arguments with their commas, and their lines where nothing else is on them."""
    text = call.source.text
    edits: list[Edit] = []
    kept = [each for each in call.arguments if each not in arguments]
    for index, argument in enumerate(call.arguments):
        if argument not in arguments:
            continue
        comma = _COMMA.match(text, argument.end)
        start, end = argument.start, comma.end() if comma else argument.end
        line_end, indent = _REST_OF_LINE.match(text, end), indent_of(argument)
        gap = call.arguments[index - 1].end if index else start
        follows_all_kept = kept and kept[-1].start < start
        has_comment = "#" in text[gap:start] or (line_end and line_end[1] and indent is not None)
        if follows_all_kept and not has_comment:
            start, end = gap, argument.end
        elif line_end and indent is not None and not line_end[1]:
            start, end = start - len(indent), line_end.end() + 1
        elif line_end and indent is None:
            start = len(text[:start].rstrip(" \t"))
        else:
            end += len(text[end : call.end]) - len(text[end : call.end].lstrip(" \t"))
        start = max(start, edits[-1].end) if edits else start
        comments = "".join(f"{each}\n" for each in _comments(argument, start, end))
        edits.append(Edit(call.source, start, end, comments))
    return tuple(edits)


def insert_before(module: ir.Module, node: ir.Node, code: str) -> Edits | None:
    """Put `code`, of one line or more, before the statement that is or holds `node`."""
    if not (found := statement_of(module, node)):
        return None
    statement, _ = found
    start, indent = first_offset(statement), indent_of(statement)
    if indent is None:
        return insert(node, start, f"{code}; ") if _is_simple(code) else None
    if _is_elif(statement):
        return None
    return insert(node, start - len(indent), _indented(code, indent) + "\n")


def insert_after(module: ir.Module, node: ir.Node, code: str) -> Edits | None:
    """Put `code`, of one line or more, after the statement that is or holds `node`."""
    if not (found := statement_of(module, node)) or _is_elif(found[0]):
        return None
    statement, _ = found
    line_end, indent = _REST_OF_LINE.match(node.source.text, statement.end), indent_of(statement)
    if line_end and indent is not None:
        return insert(node, line_end.end(), "\n" + _indented(code, indent))
    return insert(node, statement.end, f"; {code}") if _is_simple(code) else None


def delete_statement(module: ir.Module, node: ir.Node) -> Edits | None:
    """Delete the statement that is or holds `node`. An emptied block gets `pass`."""
    if not (found := statement_of(module, node)) or _is_elif(found[0]):
        return None
    statement, block = found
    text, index = node.source.text, block.index(statement)
    start, end = first_offset(statement), statement.end
    is_all = len(block) == 1 and block is not module.body
    if is_all or (index == 0 and any(map(_is_text, block[1:2]))):  # it would become the docstring
        return splice(node, start, end, "pass")
    line_end, indent = _REST_OF_LINE.match(text, end), indent_of(statement)
    if line_end is None:
        end = block[index + 1].start
    elif indent is None:
        start = block[index - 1].end
    elif line_end[1]:
        end = line_end.start(1)
    else:
        start, end = start - len(indent), min(line_end.end() + 1, len(text))
    edits = splice(node, start, end, "")
    if edits and index == 0 and block is not module.body:
        # Claim the start of the next statement, or two deletions at once could empty the block.
        after = first_offset(block[1])
        edits += (Edit(node.source, after, after + 1, text[after]),)
    return edits


def indent_of(node: ir.Node) -> str | None:
    """The white space before a node that starts its line."""
    text, start = node.source.text, first_offset(node)
    line_start = text.rfind("\n", 0, start) + 1
    continued = text.endswith("\\\n", 0, line_start)
    return None if continued or text[line_start:start].strip() else text[line_start:start]


def _binding_of(text: str) -> int:
    """How tightly an expression holds together; -1 if it only parses within parentheses."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the user's invalid escapes
            tree = ast.parse(re.sub(r"\basync(?=\s*=)", "async_", text), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        return -1
    if tree.col_offset:  # it starts with its own parenthesis
        return _BINDING["."]
    if isinstance(tree, ast.Tuple) and (text[0] != "(" or _binding_of(f"[{text[1:-1]}]") < 0):
        return _BINDING[","]
    if text.isdigit():  # `1.item()` does not parse
        return _BINDING["await"]
    return _BINDING[_AST_OPERATORS.get(type(getattr(tree, "op", tree)), ".")]


def _binding_needed(module: ir.Module, node: ir.Node) -> int:
    match ancestors(module, node):
        case [ir.Attribute(value=head) | ir.Subscript(value=head) | ir.Call(callee=head), *_]:
            return _BINDING["."] if head is node else _BINDING["if"]
        case [ir.Binary(operator=operator) | ir.Logical(operator=operator), *_]:
            return _BINDING[operator] + 1
        case [ir.Unary(operator=operator), *_]:
            return _BINDING["~" if operator in ("+", "-") else operator] + 1
        case [ir.Starred() | ir.Pair(key=None), *_]:
            return _BINDING["|"]
        case [ir.Conditional() | ir.Clause() | ir.FormattedText(), *_]:
            return _BINDING["or"]
        case [ir.Assign() | ir.Expression(), *_]:
            return _BINDING[","]
    return _BINDING["if"]


def _is_enclosed(node: ir.Node) -> bool:
    text = node.source.text
    return text[node.start - 1 : node.start] == "(" and text[node.end : node.end + 1] == ")"


def _is_positional(argument: ir.Argument) -> bool:
    return argument.keyword is None and argument.star != "**"


def _needs_own_parentheses(call: ir.Call, argument: ir.Argument) -> bool:
    """True of a walrus, and of a generator that borrows the parentheses of its call."""
    value = argument.value
    if isinstance(value, ir.Comprehension) and value.kind == "generator":
        return len(call.arguments) == 1 and _binding_of(value.text) < 0
    return isinstance(value, ir.Walrus) and value.start == argument.start


def _comments(argument: ir.Argument, start: int, end: int) -> list[str]:
    """The comments in a span around an argument; a `#` in a string is none."""
    text = argument.source.text[start:end]
    for each in ir.walk(argument):
        if isinstance(each, (ir.Literal, ir.FormattedText)):
            text = text[: each.start - start] + " " * len(each.text) + text[each.end - start :]
    return _COMMENT.findall(text)


def _indented(code: str, indent: str) -> str:
    return "\n".join(indent + line if line else line for line in code.split("\n"))


def _is_simple(code: str) -> bool:
    """Whether `code` may share a line with other statements."""
    return not re.search(r"[\n#]|^(if|for|while|with|try|def|class|async)\b", code)


def _is_text(statement: ir.Node) -> bool:
    match statement:
        case ir.Expression(value=ir.Literal(value=str())):
            return True
    return False


def _is_elif(statement: ir.Node) -> bool:
    return isinstance(statement, ir.If) and statement.text.startswith("elif")
