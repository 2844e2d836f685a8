"""All that autograd keeps of each operation, for sizing it. `saved` has what rules rely on."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


NOTHING = _names(
    """add sub rsub neg sum mean cat stack chunk split unbind view view_as reshape reshape_as
    flatten unflatten transpose t T mT permute movedim squeeze unsqueeze expand expand_as
    broadcast_to repeat tile repeat_interleave contiguous clone to type type_as float double half
    bfloat16 cuda cpu detach data pad roll flip narrow select unfold fold interpolate
    pixel_shuffle pixel_unshuffle channel_shuffle rearrange reduce pack unpack cumsum triu tril
    __getitem__ __setitem__ __iter__ copy_ view_as_real view_as_complex tensor_split floor ceil
    round sign"""
)
RESULT = _names(
    """relu sigmoid tanh exp exp2 expm1 sqrt rsqrt reciprocal tan softmax log_softmax softmin"""
)
INPUT = _names(
    """log log2 log10 log1p sin cos sinh cosh asin acos atan erf abs square pow clamp clamp_min
    clamp_max gelu silu mish softplus logsigmoid hardswish hardsigmoid hardtanh relu6 leaky_relu elu
    selu celu prelu glu threshold var avg_pool1d avg_pool2d avg_pool3d nan_to_num"""
)
BOTH = _names("norm vector_norm logsumexp std prod amax amin")
# These keep each of two operands for the gradient of the other.
ELEMENTWISE_PRODUCTS = _names("mul")
PRODUCTS = _names("matmul mm bmm mv dot outer einsum")
AFFINE = _names(
    "linear conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d bilinear"
)
NORMS = _names("batch_norm instance_norm group_norm layer_norm rms_norm")
# These keep the indices of their result, and the first their input too.
MAX_POOLS = _names(" ".join(f"max_pool{n}d adaptive_max_pool{n}d" for n in "123"))
PICKS = _names("max min topk sort")
# These keep the operands that say where: a mask, or indices.
SELECTIONS = _names("embedding where masked_fill gather index_select scatter scatter_add")
PAIRED_LOSSES = _names(
    """mse_loss l1_loss smooth_l1_loss huber_loss binary_cross_entropy nll_loss kl_div
    binary_cross_entropy_with_logits"""
)
# CUDA's autocast runs these in float32.
IN_FULL_PRECISION = _names(
    """softmax log_softmax layer_norm group_norm sum pow exp log rsqrt norm cumsum softplus
    cross_entropy nll_loss mse_loss l1_loss smooth_l1_loss kl_div normalize
    binary_cross_entropy_with_logits"""
)
