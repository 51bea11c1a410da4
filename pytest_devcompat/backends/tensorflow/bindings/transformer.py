"""Attention, quantization and the ops of detectors in TensorFlow, as far as it has an API for them."""

from __future__ import annotations

from pytest_devcompat.backends.snippets import call
from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES
from pytest_devcompat.ops.definitions.quantization import HIGHEST, LOWEST
from pytest_devcompat.ops.record import Attributes

table = Table(MODULES)
BINDINGS = table.bindings


def _swap_heads_and_steps(expression: str) -> str:
    return f"tf.transpose({expression}, [0, 2, 1, 3])"


def attention(attrs: Attributes) -> str:
    # Keras wants the steps before the heads, and the case has the heads first.
    arguments = [_swap_heads_and_steps(name) for name in ("x", "key", "value")]
    if attrs.masking == "causal":
        arguments.append("is_causal=True")
    elif attrs.masking == "additive":
        arguments.append("bias=bias")
    elif attrs.masking != "none":
        arguments.append("mask=allowed")
    if attrs.scale:
        arguments.append(f"scale={attrs.scale}")
    return _swap_heads_and_steps(call("tf.keras.ops.dot_product_attention", arguments))


def fake_quantize(attrs: Attributes) -> str:
    """TensorFlow takes the numbers that the first and the last level stand for."""
    if not attrs.per_channel:
        low, high = ((level - attrs.zero_point) * attrs.scale for level in (LOWEST, HIGHEST))
        return f"tf.quantization.fake_quant_with_min_max_args(x, {low}, {high})"
    ends = [f"({level} - tf.cast(zero_point, tf.float32)) * scale" for level in (LOWEST, HIGHEST)]
    return call("tf.quantization.fake_quant_with_min_max_vars_per_channel", ["x", *ends])


table.bind("scaled_dot_product_attention", attention, "tf.keras.ops.dot_product_attention")
table.bind("fake_quantize", fake_quantize, "tf.quantization.fake_quant_with_min_max_args")
table.bind_each(
    kv_cache_update="tf.tensor_scatter_nd_update(x, tf.stack([sequences, positions], -1), update)",
    int_mm="tf.linalg.matmul(x, y, output_type=tf.int32)",
    nms="tf.image.non_max_suppression(x, scores, {count}, {threshold})",
)
