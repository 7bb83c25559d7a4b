"""Calls of every Relax operator that ampc reads. `benchmarks/relax.py operators` has TVM print and run them, and can
record both in relax/ for relax_test.py."""

import numpy as np

generator = np.random.default_rng(0)


def floats(*shape):
    return generator.normal(size=shape).astype("float32")


def each(arguments, operators):
    return [f"R.{name}({arguments})" for name in operators.split()]


INPUTS = {
    "a": floats(2, 3), "b": floats(2, 3), "m": floats(3, 3), "v": floats(4), "u": floats(4), "s": floats(1, 4, 5),
    "x": floats(1, 4, 5, 4), "z": floats(1, 2, 3, 3, 3), "w1": floats(4, 4, 2), "w2": floats(4, 2, 2, 2),
    "w3": floats(2, 2, 2, 2, 2), "q": floats(1, 2, 2, 4), "k": floats(1, 3, 2, 4),
    "p": np.array([[0.1, 0.5, 0.9], [0.3, 0.7, 0.2]], "float32"),
    "ties": np.arange(-4, 4, dtype="float32") + 0.5,
    "i": np.array([2, 0], "int64"), "j": np.array([[1, 0, 1], [0, 1, 0]], "int64"),
    "n": np.array([-7, 7, 6, -1], "int32"), "d": np.array([2, 3, 4, 1], "int32"),
    "t": np.array([True, False, True, False]), "f": np.array([True, True, False, False]),
    "bytes": np.array([[-128, 3, 127], [0, -5, 9]], "int8"), "yes": np.array(True),
}

CASES = [
    *each("a", """abs asinh atan ceil cos cosh erf exp floor isfinite isinf isnan negative sigmoid sign sin sinh
          square tan tanh trunc flatten zeros_like ones_like eye_like size tril triu permute_dims sum mean max
          min prod std variance argmax argmin cumsum argsort sort nn.gelu nn.gelu_tanh nn.leakyrelu
          nn.log_softmax nn.relu nn.relu6 nn.selu nn.silu nn.softmax nn.softplus"""),
    *each("p", """acos asin atanh log rsqrt sqrt"""),
    *each("a, b", """add divide equal floor_divide floor_mod greater greater_equal less less_equal maximum minimum
          mod multiply not_equal subtract nn.cross_entropy_with_logits"""),
    *each("n, d", """bitwise_and bitwise_or bitwise_xor divide floor_divide floor_mod left_shift mod right_shift"""),
    *each("t, f", """bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor"""),
    "R.acosh(p + R.const(1.0))", "R.bitwise_not(n)", "R.bitwise_not(t)", "R.logical_not(t)", "R.power(p, a)",
    "-a * b / p", "R.round(ties)", "R.clip(a, -0.5, 0.25)", "R.clip(n, 0, 6)", "R.clip(a, 0, T.float64('inf'))",
    "R.where(a > b, R.const(-2.5, 'float32'), b)", "R.nn.dropout(a)[0]", "R.nn.prelu(x, v)",
    "R.nn.prelu(a, R.const([0.5], 'float32'))", "R.nn.softplus(a, 2.0, 1.0)", "R.nn.softmax(a, axis=0)",
    "R.astype(ties, 'int32')", "R.astype(R.astype(a, 'float16'), 'float32')",
    "R.where(t, R.const([True, False, False, True], 'bool'), f)", "R.astype(d, 'uint8') + R.const(200, 'uint8')",
    "R.quantize(ties, R.const(1.0), R.const(3, 'int8'))",
    "R.quantize(a, R.const([0.1, 0.01]), R.const([0, 5], 'int8'), axis=0)",
    "R.dequantize(bytes, R.const(0.5), R.const(-1, 'int8'))",

    "R.nn.conv1d(s, w1, strides=2, padding=[1, 0])", "R.nn.conv2d(x, w2, padding=[1, 0], dilation=[2, 1], groups=2)",
    "R.nn.conv2d(x, R.permute_dims(w2, [2, 3, 1, 0]), groups=2, data_layout='NHWC', kernel_layout='HWIO')",
    "R.nn.conv2d(R.astype(x, 'float16'), R.astype(w2, 'float16'), groups=2, out_dtype='float32')", "R.nn.conv3d(z, w3)",
    "R.nn.conv1d_transpose(s, w1, strides=2, output_padding=1)",
    "R.nn.conv2d_transpose(x, w2, strides=[2, 1], padding=[1, 0], groups=2)", "R.nn.conv3d_transpose(z, w3)",
    "R.matmul(a, m)", "R.matmul(x, v)", "R.matmul(q, R.permute_dims(q, [0, 1, 3, 2]))", "R.outer(v, ties)",
    "R.matmul(R.astype(a, 'float16'), R.astype(m, 'float16'), out_dtype='float32')",
    "R.matmul(bytes, R.permute_dims(bytes), out_dtype='int32')", "R.einsum((a, m), 'ij,kj->ki')",
    "R.nn.attention(q, k, k)", "R.nn.attention(k, k, k, scale=T.float32(0.25), causal_mask='TopLeft')",
    "R.nn.attention(q, k, k, causal_mask='BottomRight')",
    "R.nn.attention(q, k, k, R.broadcast_to(a, (1, 2, 2, 3)))",
    "R.nn.attention_bias(q, k, k, R.broadcast_to(b, (1, 2, 2, 3)))",
    "R.nn.avg_pool1d(s, 2, padding=1)", "R.nn.avg_pool2d(x, 2, padding=1, strides=2)",
    "R.nn.avg_pool3d(z, 2, padding=1)",
    "R.nn.max_pool1d(s, 2, dilation=2)", "R.nn.max_pool2d(x, 2, layout='NHWC')", "R.nn.max_pool3d(z, 2)",
    "R.nn.max_pool2d(x, 2, strides=2, padding=1, ceil_mode=True)",
    "R.nn.avg_pool2d(x, 3, strides=2, padding=1, ceil_mode=True, count_include_pad=True)",
    "R.nn.adaptive_avg_pool1d(s, 3)", "R.nn.adaptive_avg_pool2d(x, 1)", "R.nn.adaptive_avg_pool2d(q)",
    "R.nn.adaptive_avg_pool3d(z, [1, 2, 2])",
    "R.image.resize2d(x, (3, 2), method='nearest_neighbor')", "R.image.resize2d(q, (3, 7))",
    "R.image.resize2d(q, (4, 8), method='nearest_neighbor', coordinate_transformation_mode='asymmetric')",
    "R.image.resize2d(q, (3, 5), method='cubic', coordinate_transformation_mode='align_corners')",
    "R.image.resize3d(z, (2, 2, 4))",
    "R.nn.batch_norm(x, v, u, u, R.abs(v), axis=1, training=False)[0]", "R.nn.layer_norm(x, v, u, axes=-1)",
    "R.nn.layer_norm(R.stack((a, b)), a, b, axes=[1, 2])", "R.nn.group_norm(x, v, u, 2, 1, [2, 3])",
    "R.nn.group_norm(x, v, u, 2, 3, [1, 2])", "R.nn.instance_norm(x, v, u, 1, [2, 3])", "R.nn.rms_norm(q, v)",
    "R.nn.instance_norm(x, v, u, 1, [0, 2, 3])",
    "R.nn.nll_loss(a, i)", "R.nn.nll_loss(a, i, R.take(p, 0, axis=0), 'none', 0)",

    "R.sum(x, [1, -1], keepdims=True)", "R.variance(a, 1)", "R.argmax(a, 0, keepdims=True)", "R.cumprod(a, 1)",
    "R.cumsum(n, 0, 'int64', exclusive=True)", "R.argsort(a, 0, descending=True)", "R.sort(a, descending=True)",
    "R.topk(a, 2)[0]", "R.topk(a, 2, largest=False, ret_type='indices', dtype='int64')",

    "R.reshape(x, (4, -1))", "R.nn.batch_flatten(q)", "R.expand_dims(a, [-1, 0])", "R.squeeze(s)", "R.squeeze(q, 0)",
    "R.layout_transform(q, lambda b, c, h, w: (b, w, c, h))", "R.broadcast_to(v, (2, 4))", "R.concat((a, b), 1)",
    "R.stack((a, b), -1)", "R.split(s, 2, 2)[1]", "R.split(s, [1, 3], 2)[1]", "R.flip(a, 1)", "R.tile(v, [2, 2])",
    "R.repeat(a, 2)", "R.repeat(a, 2, 1)", "R.tril(m, -1)", "R.triu(a, 1)",
    *[f"R.nn.pad(a, [1, 0, 1, 2], '{mode}', 1.5)" for mode in ("constant", "reflect", "replicate", "circular")],
    "R.meshgrid((v, ties))[0]", "R.meshgrid((v, u), 'xy')[1]", "R.zeros((2,), 'int32')", "R.ones((2,), 'float32')",
    "R.full((2,), R.const(3), 'float32')", "R.full_like(n, R.const(2.0))", "R.arange(3)", "R.arange(0.5, 2.0, 0.5)",
    "R.eye(2, 3, 1)", "R.shape_to_tensor(R.shape_of(x))",

    "R.strided_slice(x, [2, 1], [1, -1], [9223372036854775807, 0], [2, -1])", "R.strided_slice(a, [1], [-2], [3])",
    "R.dynamic_strided_slice(a, R.const([0, 1], 'int64'), R.const([1, 3], 'int64'), R.const([1, 1], 'int64'))",
    "R.slice_scatter(ties, v, 1, 8, 2)", "R.take(a, i, 1)", "R.take(v, i)", "R.take(v, n, 0, 'wrap')",
    "R.take(v, n, 0, 'clip')", "R.gather_elements(a, j)", "R.gather_nd(m, R.permute_dims(j))",
    "R.scatter_elements(m, j, a, 0, 'add')", "R.scatter_nd(m, R.expand_dims(i, 1), a)", "R.index_tensor(m, (j,))",
    "R.index_tensor(x, (R.const([[0]], 'int64'), R.expand_dims(i, 1), i))",
    "R.index_tensor(m, (R.expand_dims(i, 1), j))", "R.index_put(m, (i, i), R.sum(a, 1), True)",
    "R.one_hot(i, R.prim_value(T.float32(2)), R.prim_value(T.float32(-1)), 3)",
    "cls.choose(yes, a)", "cls.choose(R.logical_not(yes), m)", "cls.fold(R.shape_to_tensor(R.shape_of(a)), b)",
]

FUNCTIONS = """
    @R.function(private=True)
    def choose(c: R.Tensor((), "bool"), y: R.Tensor(("rows", 3), "float32")):
        rows = T.int64()
        if c:
            r = R.reshape(y, (rows * 3,))
        else:
            r = R.flatten(R.exp(y))
        return r

    @R.function(private=True)
    def fold(sizes: R.Tensor((2,), "int64"), y: R.Tensor((2, 3), "float32")) -> R.Tensor(ndim=2, dtype="float32"):
        height, width = T.int64(), T.int64()
        shape = R.match_cast(R.tensor_to_shape(sizes), R.Shape([height, width]))
        return R.reshape(y, (width, height))
"""


def module():
    """As a person would write it, with the arguments that have defaults left out."""
    parameters = ", ".join(f'{name}: R.Tensor({value.shape}, "{value.dtype}")' for name, value in INPUTS.items())
    body = "".join(f"        y{index} = {case}\n" for index, case in enumerate(CASES))
    results = ", ".join(f"y{index}" for index in range(len(CASES)))
    return (f"@I.ir_module\nclass Module:{FUNCTIONS}\n    @R.function\n    def main({parameters}):\n"
            f"        cls = Module\n{body}        return ({results})\n")
