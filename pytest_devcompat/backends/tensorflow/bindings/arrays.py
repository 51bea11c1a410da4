"""Special functions, creation, assignment and statistics in TensorFlow."""

from __future__ import annotations

from pytest_devcompat.backends.table import Table
from pytest_devcompat.backends.tensorflow.naming import MODULES

table = Table(MODULES)
BINDINGS = table.bindings

table.bind_all(["erfc", "erfinv", "lgamma", "digamma"], "tf.math.{name}(x)")
table.bind_each(
    i0="tf.math.bessel_i0(x)",
    fmod="tf.truncatemod(x, y)",
    xlogy="tf.math.xlogy(x, y)",
    bitwise_left_shift="tf.bitwise.left_shift(x, y)",
    bitwise_right_shift="tf.bitwise.right_shift(x, y)",
)

table.bind_all(["zeros", "ones"], "tf.{name}({shape}, x.dtype)")
table.bind_all(["zeros_like", "ones_like"], "tf.{name}(x)")
table.bind_each(
    full="tf.fill({shape}, tf.constant({value}, x.dtype))",
    arange="tf.range({start}, {end}, {step}, x.dtype)",
    linspace="tf.linspace(tf.constant({start}, x.dtype), tf.constant({end}, x.dtype), {count})",
    eye="tf.eye({rows}, {columns}, dtype=x.dtype)",
    meshgrid="tf.meshgrid({parts}, indexing={indexing!r})",
    sequence_mask="tf.sequence_mask(x, {width})",
)

table.bind_each(
    gather_nd="tf.gather_nd(x, index)",
    scatter_nd="tf.scatter_nd(index, x, {shape})",
    segment_sum="tf.math.segment_sum(x, index)",
)

table.bind("var_mean", "tf.nn.moments(x, {axes}, keepdims={keepdim})[::-1]", limits={"correction": 0})
table.bind("clip_grad_norm", "tf.clip_by_global_norm([x, y], {max_norm})[0]", conventions={"clipping_epsilon": 0})
