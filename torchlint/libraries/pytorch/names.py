"""The other names that torch's modules go by, and the parts of torch that only read."""

from torchlint.domain.library import LIBRARY
from torchlint.libraries.stdlib.decorators import add_context, transparent

# Each package offers the names of these submodules itself.
_FLATTENED = {
    "torch": "functional",
    "torch.nn": "modules parameter module activation batchnorm container conv dropout flatten "
    "instancenorm linear loss normalization padding pooling rnn sparse transformer upsampling",
    "torch.nn.utils": "clip_grad",
    "torch.autograd": "function grad_mode variable",
    "torch.optim": "optimizer adam adamw sgd rmsprop adagrad",
    "torch.utils.data": "dataloader dataset sampler distributed",
}
for _package, _submodules in _FLATTENED.items():
    LIBRARY.aliases.update({f"{_package}.{each}": _package for each in _submodules.split()})

_HARMLESS = """
    Tensor save backends cuda mps xpu distributed distributions fft linalg special sparse onnx
    manual_seed accelerator profiler nn.functional nn.init autograd.profiler utils.tensorboard
"""
_KEEP_THE_FUNCTION = """
    jit.ignore jit.export jit.unused jit.script_method jit.script_if_tracing fx.wrap
    compiler.disable _dynamo.disable autograd.function.once_differentiable
"""
_LOOK_ALIKES = "paddle mindspore megengine jittor oneflow mxnet tinygrad chainer mlx jax flax"
LIBRARY.harmless.update(f"torch.{each}" for each in _HARMLESS.split())
LIBRARY.packages.update(("torch", "torchvision", "einops"))
LIBRARY.write_numbers.update(("torchvision.utils", "horovod"))
LIBRARY.followed.update(("torchvision.models", "torchvision.ops", "timm.models", "timm.layers"))
LIBRARY.followed.add("timm.create_model")
LIBRARY.own_package = "torch"
LIBRARY.foreign_packages.update(_LOOK_ALIKES.split())
for _name in _KEEP_THE_FUNCTION.split():
    LIBRARY.add(f"torch.{_name}", "", transparent)
add_context("torch.cuda.device")


LIBRARY.compilers.update(
    "triton.jit numba.cuda.jit warp.kernel warp.func taichi.kernel taichi.func cutlass.cute.jit "
    "cutlass.cute.kernel tilelang.language.prim_func".split()
)
# Kernels are often kept in a folder of the package's name.
LIBRARY.packages.update(each.partition(".")[0] for each in LIBRARY.compilers)


LIBRARY.rewriting.add("data")
