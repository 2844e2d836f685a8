"""What the wheels do not show: successors, names older than 1.0, and warnings from native code."""

from typing import NamedTuple

from torchlint.libraries.pytorch.target import Version


class Note(NamedTuple):
    successor: str | None = None  # a dotted name, or an expression
    deprecated: Version | None = None  # the first release that warns
    removed: Version | None = None
    superseded: bool = False  # torch's documentation prefers the successor, without a warning


_INITIALISERS = (
    "constant", "dirac", "eye", "kaiming_normal", "kaiming_uniform", "normal", "orthogonal",
    "sparse", "uniform", "xavier_normal", "xavier_uniform",
)  # fmt: skip
_TRANSFORMS = ("vmap", "grad", "vjp", "jvp", "jacrev", "jacfwd", "hessian", "functionalize")
# From 1.10 on, `torch.testing` made these in a loop, which reading the wheel does not see.
_DTYPE_GETTERS = """
    all_types all_types_and all_types_and_complex all_types_and_complex_and all_types_and_half
    complex_types floating_and_complex_types floating_and_complex_types_and floating_types
    floating_types_and floating_types_and_half get_all_complex_dtypes get_all_dtypes
    get_all_fp_dtypes get_all_int_dtypes get_all_math_dtypes integral_types integral_types_and
""".split()

# Each is also a method of Tensor, with the same history, if the table lists one.
_OPERATIONS = {
    "btrifact": Note("torch.linalg.lu_factor"),
    "btrifact_with_info": Note("torch.linalg.lu_factor_ex"),
    "btrisolve": Note("torch.linalg.lu_solve"),
    "btriunpack": Note("torch.lu_unpack"),
    "chain_matmul": Note("torch.linalg.multi_dot", deprecated=(1, 9)),
    "cholesky": Note("torch.linalg.cholesky", deprecated=(1, 9)),
    "eig": Note("torch.linalg.eig", deprecated=(1, 9)),
    "fft": Note("torch.fft.fft", deprecated=(1, 7)),
    "gels": Note("torch.linalg.lstsq"),
    "ger": Note("torch.outer", superseded=True),
    "gesv": Note("torch.linalg.solve"),
    "ifft": Note("torch.fft.ifft", deprecated=(1, 7)),
    "irfft": Note("torch.fft.irfft", deprecated=(1, 7)),
    "lstsq": Note("torch.linalg.lstsq", deprecated=(1, 9)),
    "lu": Note("torch.linalg.lu_factor", deprecated=(1, 13)),
    "lu_solve": Note("torch.linalg.lu_solve", deprecated=(1, 13)),
    "matrix_rank": Note("torch.linalg.matrix_rank", deprecated=(1, 9)),
    "potrf": Note("torch.linalg.cholesky"),
    "potri": Note("torch.cholesky_inverse"),
    "potrs": Note("torch.cholesky_solve"),
    "qr": Note("torch.linalg.qr", deprecated=(1, 9)),
    "rfft": Note("torch.fft.rfft", deprecated=(1, 7)),
    "solve": Note("torch.linalg.solve", deprecated=(1, 9)),
    "svd": Note("torch.linalg.svd", superseded=True),
    "symeig": Note("torch.linalg.eigh", deprecated=(1, 9)),
    "triangular_solve": Note("torch.linalg.solve_triangular", deprecated=(1, 11)),
    "trtrs": Note("torch.linalg.solve_triangular"),
}

# As in the table, a module's name ends with a dot.
NOTES: dict[str, Note] = {
    **{f"torch.{name}": note for name, note in _OPERATIONS.items()},
    **{f"torch.nn.init.{name}": Note(f"torch.nn.init.{name}_") for name in _INITIALISERS},
    **{f"functorch.{name}": Note(f"torch.func.{name}", deprecated=(2, 0)) for name in _TRANSFORMS},
    **{f"torch.testing.{name}": Note(removed=(2, 0)) for name in _DTYPE_GETTERS},
    "torch.Tensor.masked_copy_": Note("torch.Tensor.masked_scatter_", removed=(0, 4)),
    "torch.Tensor.reinforce": Note("torch.distributions", removed=(0, 3)),
    "torch.Tensor.resize": Note("torch.Tensor.reshape"),
    "torch.Tensor.resize_as": Note("torch.Tensor.reshape_as"),
    "torch._six.": Note(removed=(2, 0)),
    "torch._six.PY2": Note("False", removed=(1, 6)),
    "torch._six.PY3": Note("True", removed=(1, 8)),
    "torch._six.container_abcs": Note("collections.abc", removed=(1, 9)),
    "torch._six.inf": Note("math.inf", removed=(2, 0)),
    "torch._six.int_classes": Note("int", removed=(1, 9)),
    "torch._six.nan": Note("math.nan", removed=(2, 0)),
    "torch._six.string_classes": Note("(str, bytes)", removed=(2, 0)),
    "torch._thnn.": Note(removed=(1, 3)),
    "torch._utils._accumulate": Note("itertools.accumulate", removed=(2, 3)),
    "torch.autograd.StochasticFunction": Note("torch.distributions", removed=(0, 4)),
    "torch.autograd.variable": Note("torch.tensor"),
    "torch.backends.cuda.sdp_kernel": Note("torch.nn.attention.sdpa_kernel", deprecated=(2, 3)),
    "torch.cpu.amp.GradScaler": Note("torch.amp.GradScaler", deprecated=(2, 4)),
    "torch.cpu.amp.autocast": Note("torch.amp.autocast", deprecated=(2, 4)),
    "torch.cuda.amp.GradScaler": Note("torch.amp.GradScaler"),
    "torch.cuda.amp.autocast": Note("torch.amp.autocast"),
    "torch.cuda.amp.autocast_mode.autocast": Note("torch.amp.autocast", deprecated=(2, 4)),
    "torch.cuda.amp.custom_bwd": Note("torch.amp.custom_bwd"),
    "torch.cuda.amp.custom_fwd": Note("torch.amp.custom_fwd"),
    "torch.cuda.amp.grad_scaler.GradScaler": Note("torch.amp.GradScaler", deprecated=(2, 4)),
    "torch.cuda.max_memory_cached": Note("torch.cuda.max_memory_reserved", deprecated=(1, 4)),
    "torch.cuda.memory_cached": Note("torch.cuda.memory_reserved", deprecated=(1, 4)),
    "torch.cuda.reset_max_memory_allocated": Note(
        "torch.cuda.reset_peak_memory_stats", deprecated=(1, 4)
    ),
    "torch.cuda.reset_max_memory_cached": Note(
        "torch.cuda.reset_peak_memory_stats", deprecated=(1, 4)
    ),
    "torch.distributed.reduce_op": Note("torch.distributed.ReduceOp", deprecated=(1, 0)),
    "torch.has_cuda": Note("torch.backends.cuda.is_built()", deprecated=(2, 1)),
    "torch.has_cudnn": Note("torch.backends.cudnn.is_available()", deprecated=(2, 1)),
    "torch.has_mkldnn": Note("torch.backends.mkldnn.is_available()", deprecated=(2, 1)),
    "torch.has_mps": Note("torch.backends.mps.is_built()", deprecated=(2, 1)),
    "torch.is_deterministic": Note("torch.are_deterministic_algorithms_enabled"),
    "torch.jit.load": Note("torch.export.load"),
    "torch.jit.save": Note("torch.export.save"),
    "torch.jit.script": Note("torch.compile"),
    "torch.jit.trace": Note("torch.export.export"),
    "torch.legacy.": Note("torch.nn", removed=(1, 0)),
    "torch.nn.Container": Note("torch.nn.Module"),
    "torch.nn.NLLLoss2d": Note("torch.nn.NLLLoss"),
    "torch.nn.UpsamplingBilinear2d": Note("torch.nn.Upsample", superseded=True),
    "torch.nn.UpsamplingNearest2d": Note("torch.nn.Upsample", superseded=True),
    "torch.nn.functional.sigmoid": Note("torch.sigmoid", superseded=True),
    "torch.nn.functional.tanh": Note("torch.tanh", superseded=True),
    "torch.nn.functional.upsample": Note("torch.nn.functional.interpolate"),
    "torch.nn.functional.upsample_bilinear": Note("torch.nn.functional.interpolate"),
    "torch.nn.functional.upsample_nearest": Note("torch.nn.functional.interpolate"),
    "torch.nn.utils.clip_grad_norm": Note("torch.nn.utils.clip_grad_norm_"),
    "torch.nn.utils.stateless.functional_call": Note(
        "torch.func.functional_call", deprecated=(2, 0)
    ),
    "torch.nn.utils.weight_norm": Note(
        "torch.nn.utils.parametrizations.weight_norm", deprecated=(2, 1)
    ),
    "torch.norm": Note("torch.linalg.vector_norm", superseded=True),
    "torch.range": Note("torch.arange", deprecated=(0, 2)),
    "torch.set_default_tensor_type": Note("torch.set_default_dtype", deprecated=(2, 1)),
    "torch.set_deterministic": Note("torch.use_deterministic_algorithms"),
    "torch.testing.assert_allclose": Note("torch.testing.assert_close"),
    "torch.utils._pytree._register_pytree_node": Note(
        "torch.utils._pytree.register_pytree_node", deprecated=(2, 2)
    ),
    "torch.utils.data._utils.collate.default_collate": Note(
        "torch.utils.data.default_collate", superseded=True
    ),
    "torch.utils.data._utils.collate.default_convert": Note(
        "torch.utils.data.default_convert", superseded=True
    ),
    "torch.utils.ffi.": Note("torch.utils.cpp_extension", removed=(1, 0)),
    "torch.utils.serialization.load_lua": Note(removed=(1, 0)),
    "torch.utils.trainer.": Note(removed=(1, 0)),
    # torchvision is released with torch, so torch's version stands for its own.
    "torchvision.models.utils.load_state_dict_from_url": Note(
        "torch.hub.load_state_dict_from_url", removed=(1, 10)
    ),
    "torchvision.transforms.functional_tensor.": Note(
        "torchvision.transforms.functional", deprecated=(2, 0), removed=(2, 2)
    ),
    "torchvision.transforms.RandomSizedCrop": Note(
        "torchvision.transforms.RandomResizedCrop", deprecated=(0, 3), removed=(1, 11)
    ),
    "torchvision.transforms.Scale": Note(
        "torchvision.transforms.Resize", deprecated=(0, 3), removed=(1, 11)
    ),
    "torchvision.transforms.v2.ToTensor": Note(
        "torchvision.transforms.v2.ToImage", deprecated=(2, 0)
    ),
}

# Removed functions that can still be imported, and raise when they are called.
RAISING_STUBS = frozenset(
    f"torch.{name}" for name in ("eig", "lstsq", "matrix_rank", "solve", "symeig")
)

# The methods of arrays that people call on tensors, and torch's word for each.
NUMPY_METHODS = {"astype": "to", "copy": "clone", "toarray": "numpy", "asnumpy": "numpy"}

# Device plug-ins add their backend's name to `torch`, and methods to Tensor and Module.
PLUGIN_DEVICES = frozenset(
    {"npu", "hpu", "xpu", "xla", "mlu", "musa", "sdaa", "mtia", "neuron", "tpu", "gcu", "supa"}
)


def note_on(name: str) -> Note:
    operation = name.removeprefix("torch.Tensor.")
    return NOTES.get(name) or _OPERATIONS.get(operation) or Note()
