"""What the model claims of loaders and of torchvision, against the real ones."""

import sys
from types import ModuleType

import pytest

from tests.differential import check
from torchlint.domain.tensors import Tensor
from torchlint.libraries.frameworks.pretrained import SEGMENTERS
from torchlint.libraries.pytorch.vision.models import MODELS

pytest.importorskip("numpy")

LOADER = """
import numpy as np
from torch.utils.data import *

class Samples(Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return {sample}

batch = next(iter({loader}))
result = {part}
"""
SAMPLES = {
    "torch.ones(2, 3)": "batch",
    "torch.tensor(1)": "batch",
    "np.ones((2, 3))": "batch",
    "np.ones(6, np.uint8)[index]": "batch",
    "index": "batch",
    "0.5": "batch",
    "True": "batch",
    "(torch.ones(2), 'name')": "batch[0]",
    "[1, 2.5]": "batch[1]",
    "{'pair': (index, np.float32(1))}": "batch['pair'][1]",
}
LOADERS = (
    "DataLoader(Samples())",
    "DataLoader(Samples(), batch_size=4, shuffle=True)",
    "DataLoader(random_split(Samples(), [4, 2])[0], 2)",
    "DataLoader(ConcatDataset([Samples(), Subset(Samples(), [0])]), 2)",
    "DataLoader(Samples(), batch_sampler=[[0, 1, 2]])",
    "DataLoader(Samples(), 2, collate_fn=lambda samples: default_collate(samples))",
)
VISION = """
import numpy as np
from PIL import Image
from torchvision import models
pixels = np.ones((10, 12, 3), np.uint8)
image = Image.fromarray(pixels).convert("RGB")
"""


@pytest.fixture
def torchvision(monkeypatch):
    # Its compiled operators load only beside a CUDA build of torch, and nothing here needs them.
    monkeypatch.setitem(sys.modules, "torchvision._meta_registrations", ModuleType("unused"))
    pytest.importorskip("torchvision", reason="`make test-torchvision` runs this")


@pytest.mark.parametrize("loader", LOADERS)
def test_collation(loader):
    for sample, part in SAMPLES.items():
        outcome = check(LOADER.format(sample=sample, loader=loader, part=part))
        assert outcome.error is None
        assert outcome.claimed.dtype, sample
        assert outcome.claimed.shape.rank, sample


def test_none_cannot_be_collated():
    outcome = check(LOADER.format(sample="(index, None)", loader=LOADERS[0], part="batch"))
    assert outcome.fault
    assert isinstance(outcome.error, TypeError)


@pytest.mark.parametrize("source", ["image", "pixels", "torch.ones(3, 10, 12)"])
@pytest.mark.parametrize("last", ["", "ToTensor()"])
@pytest.mark.parametrize("package", ["transforms", "transforms.v2"])
def test_transforms(torchvision, source, last, package):
    for step in (
        *("Resize(6)", "Resize((4, 6))", "CenterCrop(4)", "RandomCrop((4, 6))", "Pad(2)"),
        *("RandomResizedCrop(4)", "RandomRotation(10)", "Grayscale()", "ColorJitter()"),
        *("RandomHorizontalFlip(0)", "Normalize(0, 1)", "ToTensor()", "ToPILImage()"),
        *("PILToTensor()", "ConvertImageDtype(torch.float64)"),
        *("ToImage()", "ToImage(), ToDtype(torch.float32, scale=True)") * ("v2" in package),
    ):
        outcome = check(
            f"{VISION}from torchvision.{package} import *\n"
            f"result = Compose([{step}, {last}])({source})"
        )
        assert not isinstance(outcome.error, (NameError, ImportError))
        if source == "image" and step.startswith("Resize" if last else "ToImage"):
            assert outcome.claimed.dtype


@pytest.mark.parametrize("name", SEGMENTERS)
def test_segmentation_models_return_dicts(torchvision, name):
    outcome = check(
        f"{VISION}with torch.device('meta'):\n"
        f"    model = models.segmentation.{name}(weights_backbone=None).eval()\n"
        f"    result = F.softmax(model(torch.ones(2, 3, 32, 32)), 1)"
    )
    assert outcome.fault
    assert "OrderedDict" in str(outcome.error)


@pytest.mark.parametrize("name", MODELS)
def test_classifier_heads(torchvision, name):
    """The head is replaced by one that is sized from the old one, which the model must know."""
    head = "fc" if "res" in name or "inception" in name else "classifier"
    head += "" if head == "fc" or "densenet" in name else "[-1]"
    outcome = check(
        f"{VISION}with torch.device('meta'):\n"
        f"    model = models.{name}({'aux_logits=False' * ('inception' in name)}).eval()\n"
        f"    width = model.{head}.in_features\n"
        f"    result = model(torch.ones(2, 3, 299, 299)), torch.ones(width)"
    )
    assert outcome.error is None
    logits, width = outcome.claimed.values
    assert isinstance(logits, Tensor)
    assert logits.shape.dims == (2, 1000)
    assert isinstance(width.shape.dims[0], int)
