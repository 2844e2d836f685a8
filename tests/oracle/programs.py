"""Random programs: simple changes to a few shared variables, inside some of Python's constructs.

In a template, BLOCK stands for more statements, STEP for a simple one, TEST for a condition, JUMP
for a way to leave a loop, and `_N` for a number that makes a name unique.
"""

import itertools
import re
import textwrap

HEADER = "import contextlib\nimport functools\nimport torch\nfrom torch import nn\n"
START = """\
a = torch.ones(2, 3)
b = torch.zeros(4, 3, requires_grad=True)
n = 0
items = [1]
net = nn.Sequential(nn.Linear(3, 3), nn.Dropout())
"""
END = "out = net(torch.ones(2, 3))\nlast = a, b, n, items, net, net[0].weight\n"
STEPS = (
    "n += 1",
    "n = 5",
    "a = a.double()",
    "a = a.unsqueeze(0)",
    "a = torch.cat([a, a[:1]])",
    "a = torch.ones(5, 3, dtype=torch.int64)",
    "a, b = b, a",
    "b = b.detach()",
    "b = b * 2",
    "b = net(a.float())",
    "items.append(n)",
    "items = [n, n]",
    "net.eval()",
    "net.train()",
    "net.requires_grad_(False)",
)
TESTS = ("hidden(True)", "hidden(False)", "n > 0", "n % 2", "len(items) < 2", "net.training")
SEQUENCES = ("range(3)", "range(20)", "(1, 2)", "hidden([])", "hidden([1, 2, 3])", "list(items)")
_FUNCTION = "def f_N():\n SHARED\n BLOCK\n"
_GENERATOR = "def g_N():\n SHARED\n BLOCK\n yield a\n STEP\n yield b\n STEP\n"
_MANAGER = "@contextlib.contextmanager\ndef m_N():\n SHARED\n STEP\n"
_WRAPPER = "def d_N(f):\n @functools.wraps(f)\n def wrapper():\n  SHARED\n"
CONSTRUCTS = {
    "branches": ("if TEST:\n BLOCK", "if TEST:\n BLOCK\nelse:\n BLOCK"),
    "for": ("for i_N in SEQUENCE:\n BLOCK", "for i_N in SEQUENCE:\n BLOCK\nelse:\n STEP"),
    "while": (
        "i_N = 0\nwhile i_N < 3 and TEST:\n i_N += 1\n BLOCK",
        "i_N = 0\nwhile i_N < 4:\n i_N += 1\n BLOCK\nelse:\n STEP",
    ),
    "jumps": (
        "for i_N in SEQUENCE:\n BLOCK\n if TEST:\n  STEP\n  JUMP\n STEP",
        "for i_N in SEQUENCE:\n if TEST:\n  BLOCK\n  JUMP\nelse:\n STEP",
        "i_N = 0\nwhile True:\n i_N += 1\n BLOCK\n if i_N > 2:\n  break\n STEP",
    ),
    "exceptions": (
        "try:\n BLOCK\n if TEST:\n  raise KeyError\n STEP\nexcept KeyError:\n BLOCK\nelse:\n STEP",
        "try:\n STEP\n hidden({})[0]\n STEP\nexcept KeyError:\n BLOCK\nfinally:\n STEP",
        _FUNCTION + " raise KeyError\ntry:\n f_N()\n STEP\nexcept KeyError:\n STEP",
        "def f_N():\n SHARED\n try:\n  if TEST:\n   return\n  STEP\n finally:\n  BLOCK\nf_N()",
        "for i_N in SEQUENCE:\n try:\n  if TEST:\n   JUMP\n  STEP\n finally:\n  BLOCK",
    ),
    "generators": (
        _GENERATOR + "for x_N in g_N():\n BLOCK",
        _GENERATOR + "it_N = g_N()\nSTEP\nx_N = next(it_N)\nBLOCK",
        _GENERATOR + "it_N = g_N()\nBLOCK\nitems = list(it_N)",
        "it_N = (a * 2 for _ in range(2))\nBLOCK\nfor x_N in it_N:\n STEP",
        "it_N = iter([a, b])\nx_N = next(it_N)\nBLOCK\nitems = list(it_N)",
    ),
    "closures": (
        _FUNCTION + "STEP\nf_N()",
        _FUNCTION + " if TEST:\n  return a\n STEP\n return n\nx_N = f_N()",
        _FUNCTION + "hidden(f_N)()",
        _FUNCTION + "late_N = hidden(f_N)\nSTEP\nlate_N()",
        "f_N = lambda kept=a: (kept, a, n)\nBLOCK\nx_N = f_N()",
    ),
    "decorators": (
        _WRAPPER + "  STEP\n  f()\n  STEP\n return wrapper\n@d_N\n" + _FUNCTION + "f_N()",
        _WRAPPER + "  f()\n  return n\n return wrapper\n@hidden(d_N)\n" + _FUNCTION + "x_N = f_N()",
        "@torch.no_grad()\n" + _FUNCTION + " return b * 2\nx_N = f_N()",
        "@hidden(torch.no_grad())\n" + _FUNCTION + " return b * 2\nx_N = f_N()",
        "@functools.cache\n" + _FUNCTION + " return a\nf_N()\nSTEP\nx_N = f_N()",
    ),
    "managers": (
        "with torch.no_grad():\n BLOCK",
        "with torch.set_grad_enabled(bool(TEST)):\n BLOCK",
        "with hidden(torch.no_grad()):\n BLOCK",
        "with contextlib.suppress(KeyError):\n BLOCK\n if TEST:\n  raise KeyError\n STEP",
        _MANAGER + " try:\n  yield a\n finally:\n  STEP\nwith m_N() as x_N:\n BLOCK",
        "class M_N:\n def __enter__(self):\n  SHARED\n  STEP\n def __exit__(self, *error):\n"
        "  SHARED\n  STEP\n  return True\nwith M_N():\n BLOCK\n if TEST:\n  raise KeyError",
    ),
    "hooks": (
        "net.register_forward_hook(lambda module, inputs, output: output[:1].detach())",
        "net[0].register_forward_pre_hook(lambda module, inputs: inputs[0].unsqueeze(0))",
        "net[1].register_forward_hook(lambda module, inputs, output: items.append(output))",
        "def h_N(module, inputs, output):\n SHARED\n n += 1\n a = output\n"
        "kept_N = net.register_forward_hook(h_N)\nBLOCK\nnet(torch.ones(1, 3))\nkept_N.remove()",
        "net[1].forward = lambda x: x[:1]",
    ),
    "apply": (
        "net.apply(lambda module: module.eval())",
        "net.apply(lambda module: module.requires_grad_(False))",
        "net.apply(items.append)",
        "def f_N(module):\n SHARED\n if isinstance(module, nn.Linear):\n  BLOCK\nnet.apply(f_N)",
        "for x_N in net.modules():\n x_N.training = False\n BLOCK",
    ),
    "aliases": (
        "x_N = items\nBLOCK\nx_N.append(0)",
        "x_N = items\nx_N += [0]",
        "x_N = {'kept': items}\nBLOCK\nx_N['kept'].clear()",
        "a = a.detach().float()\nx_N = a\nx_N.unsqueeze_(0)",
        "a = a.detach().float()\nx_N = [a]\nx_N[0].requires_grad_()",
        "a = torch.ones(2, 3)\nx_N = a[0]\nx_N += b.sum()",
        "a = torch.ones(2, 3)\nx_N = a.float()\nx_N.data = x_N.data.double()",
        "a = torch.ones(2, 3)\nx_N = a if TEST else a.clone()\nx_N.unsqueeze_(0)",
        "x_N = net[0]\nBLOCK\nx_N.weight.requires_grad = False",
    ),
    "escapes": (
        "hidden(items).append(0)",
        "hidden(net).eval()",
        "hidden(net).requires_grad_(False)",
        "hidden([net])[0][0].weight.requires_grad_(False)",
        "a = torch.ones(2, 3)\nhidden(a).unsqueeze_(0)",
        "x_N = hidden(net)\nnet.train()\nx_N.eval()",
    ),
}
_WORDS = {"STEP": STEPS, "TEST": TESTS, "SEQUENCE": SEQUENCES, "JUMP": ("break", "continue")}


def program(random, templates):
    """A script, or the same inside a function, so that the variables are cells of closures."""
    numbers = itertools.count()

    def toss():
        return random.choice((False, True))

    def block(depth):
        parts = [construct(depth - 1) if depth and toss() else "STEP"]
        return "\n".join(parts + ["STEP"] * toss())

    def construct(depth):
        text = random.choice(templates).replace("_N", str(next(numbers)))
        return re.sub(r"(?m)^( *)BLOCK", lambda m: textwrap.indent(block(depth), m[1]), text)

    body = f"{START}{block(0)}\n{construct(1)}\n{block(1)}\n{END}"
    body = re.sub("|".join(_WORDS), lambda m: random.choice(_WORDS[m[0]]), body)
    in_function = toss()
    body = body.replace("SHARED", f"{'nonlocal' if in_function else 'global'} a, b, n, items")
    if in_function:
        body = f"def main():\n{textwrap.indent(body, ' ')}main()\n"
    return HEADER + re.sub(r"(?m)^ +", lambda m: m[0] * 4, body)
