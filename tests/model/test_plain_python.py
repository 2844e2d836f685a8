"""On constants, the model computes what CPython computes."""

import pytest

from torchlint.domain.values import Const, Container, Items, content
from torchlint.engine.analysis import trace_of
from torchlint.project.loader import Project
from torchlint.syntax.parsing import parse
from torchlint.syntax.reading import from_text

SETTING = """
import collections, collections.abc, enum, functools, itertools, math, operator, os, re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

class Size(enum.Enum):
    SMALL = 8
    TINY = 8
    LARGE = enum.auto()

class Kind(str, enum.Enum):
    TEXT = "text"

@dataclass
class Part:
    width: int = 4
    stages: list = field(default_factory=lambda: [1, 2])
    count: ClassVar[int] = 9

@dataclass
class Whole(Part):
    double: int = field(init=False)
    part: Part = field(default_factory=Part)

    def __post_init__(self):
        self.double = 2 * self.width

class Point(NamedTuple):
    x: int
    y: int = 2

class Attributes(dict):
    def __init__(self, *given, **named):
        super().__init__(*given, **named)
        self.__dict__ = self

class Forwarding(dict):
    __getattr__ = dict.__getitem__

    def __setattr__(self, name, value):
        self[name] = value

MADE = {}

def register(name):
    def add(function):
        MADE[name] = function
        return function
    return add

@register("three")
def three(scale=1):
    return 3 * scale

def pair(value):
    is_many = isinstance(value, collections.abc.Iterable)
    return tuple(value) if is_many else tuple(itertools.repeat(value, 2))

forwarding = Forwarding(a=1)
forwarding.b = 2
"""
EXPRESSIONS = r"""
f"{3:03d}-{0.5:.2f}-{'a'!r}"
"{}x{width}".format(2, width=3)
"layer%d" % 3
"a.b.c".rsplit(".", 1)
"a=b".partition("=")
"-".join(str(n) for n in range(3))
"ResNet50".lower().removeprefix("resnet")[1:]
[int(each) for each in "1, 2".split(",")]
"abc".startswith(("x", "a")), "12".isdigit(), list("ab")
re.match(r"(\w+)_(\d+)", "vit_16").groups()
re.sub(r"\d", "", "a1b2"), re.compile("b").search("a") is None
str(Path("a") / "b.yaml"), Path("a/b.tar.gz").stem, Path("a/b").with_suffix(".pt").name
Path(__file__).parent.name, Path(__file__).resolve().parents[1].name
os.path.join(os.path.dirname(__file__), "c"), os.path.splitext("a.b")
math.prod((2, 3, 4)), math.gcd(12, 18), math.ceil(7 / 2), (9).bit_length()
Size.SMALL.value, Size.TINY.name, Size.LARGE.value, Size(8).name, Size["LARGE"].name
[each.name for each in Size], Size.SMALL == Size.LARGE, Size.SMALL is Size.TINY
Kind.TEXT == "text", Size.SMALL == 8, Size.LARGE in (Size.SMALL, Size.LARGE)
Part().stages, Part(5).width, Part.count, replace(Part(), width=6).width
asdict(Whole(3, [], Part(7)))
Point(1).y, Point(1)._replace(y=5)._asdict(), collections.namedtuple("P", "a b")(1, 2).b
Attributes({"a": 1}, b=2).b, dict(**Attributes(a=1)), "a" in Attributes(a=1)
forwarding.a, forwarding["b"], list(forwarding)
MADE["three"](), functools.partial(three, scale=2)(), functools.partial(three).func.__name__
pair(3), pair([1, 2])
list(itertools.product((1, 2), "ab")), list(itertools.pairwise([1, 2, 3]))
list(itertools.accumulate([1, 2, 3])), list(itertools.chain.from_iterable([[1], [2]]))
list(itertools.islice([1, 2, 3], 1, None)), functools.reduce(operator.mul, [2, 3], 4)
sorted([3, 1, 2], reverse=True), any([0, 1]), all(n for n in (0, 1)), [4, 5].index(5)
{"a": 1} | {"b": 2}, callable(three), issubclass(Whole, Part)
""".strip().split("\n")
# Running these for real would take too long, or too much memory.
COSTLY = r"""
re.match("(a+)+b", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa")
"a".ljust(10**12)
f"{1:9999999999}"
"{0:{1}}".format(1, 10**12)
math.factorial(10**9)
list(itertools.product(range(30), repeat=8))
""".strip().split("\n")


def plain(value):
    if isinstance(value, Const):
        return value.value
    items = content(value) if isinstance(value, Container) else value
    if not isinstance(items, Items) or not items.exact:
        return NotImplemented
    kind = {"list": list, "dict": dict}[value.kind] if isinstance(value, Container) else tuple
    return kind(map(plain, items.values))


def inferred(path, expression):
    trace = trace_of(parse(from_text(path, f"{SETTING}result = {expression}\n")), Project())
    return plain(trace.assignments_to("result")[-1]["value"])


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression_has_the_value_that_python_gives_it(expression, tmp_path):
    names = {"__file__": str(tmp_path / "main.py"), "__name__": "builtins"}
    exec(compile(f"{SETTING}result = {expression}\n", "main.py", "exec"), names)
    assert repr(inferred(tmp_path / "main.py", expression)) == repr(names["result"])


@pytest.mark.parametrize("expression", COSTLY)
def test_costly_expression_is_unknown(expression, tmp_path):
    assert inferred(tmp_path / "main.py", expression) is NotImplemented
