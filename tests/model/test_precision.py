"""The tables of half precision and of wrappers, against real torch."""

import pytest

from tests.linting import findings
from torchlint.libraries.pytorch.dtypes import LARGEST
from torchlint.libraries.pytorch.wrappers import OWN_ATTRIBUTES

torch = pytest.importorskip("torch")

FILLS = [
    "x.masked_fill(x > 0, {})",
    "x.fill_({})",
    "x.clamp(min={})",
    "x.index_fill(0, torch.tensor([0]), {})",
    "x.new_full((2,), {})",
    "torch.full_like(x, {})",
    "torch.where(x > 0, x, {})",
    "x + {}",
]
NUMBERS = ["-1e4", "-1e9", "torch.finfo(torch.float32).min", 'float("-inf")']


def test_largest_numbers():
    assert {name: torch.finfo(getattr(torch, name)).max for name in LARGEST} == LARGEST


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("fill", FILLS)
def test_overflow_is_reported_where_torch_raises(fill, dtype, tmp_path):
    for number in NUMBERS:
        program = f"import torch\nx = torch.ones(3, dtype=torch.{dtype})\n{fill.format(number)}\n"
        is_reported = bool(findings(tmp_path / "main.py", program, ["TL741"]))
        try:
            exec(program, {})
        except RuntimeError:
            assert is_reported, number
        else:
            assert not is_reported, number


def test_autocast_keeps_the_first_copy_of_a_weight():
    layer, x = torch.nn.Linear(4, 1), torch.ones(1, 4)
    with torch.autocast("cpu"):
        before = layer(x)
        with torch.no_grad():
            layer.weight += 1
        assert layer(x) == before
    with torch.autocast("cpu"):
        assert layer(x) != before


def test_every_public_attribute_of_a_wrapper_is_listed(tmp_path):
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        wrappers = torch.nn.parallel.DistributedDataParallel, torch.nn.DataParallel
        names = {name for wrap in wrappers for name in dir(wrap(torch.nn.Linear(1, 1)))}
    finally:
        torch.distributed.destroy_process_group()
    names.discard("smart_apply")  # Transformers adds it to every module
    assert {name for name in names if not name.startswith("_")} <= OWN_ATTRIBUTES
