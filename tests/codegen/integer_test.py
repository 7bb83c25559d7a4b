"""Products of 8- and 16-bit integers, on each multiply-add instruction, against the evaluator and against NumPy."""

import sys

import numpy as np
from command import AMPC, ROOT
from network import NetworkTest

sys.path.append(str(ROOT / "benchmarks"))
from firmware import BOARDS, measure  # noqa: E402

FILTER = """#include <stdio.h>
#include "net.h"
static int8_t x[NET_X_ELEMENTS];
static int32_t y[NET_OUTPUT0_ELEMENTS];
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES];
int main(void) {
    return fread(x, sizeof x, 1, stdin) != 1 || net_run(x, y, workspace) || fwrite(y, sizeof y, 1, stdout) != 1;
}
"""


class IntegerNetwork:
    """Its input is int8, and its output is all the results that it was told to keep, end to end as int32."""

    def __init__(self, *shape):
        self.random, self.weights, self.results = np.random.default_rng(0), {}, []
        self.x = self.draw("int8", shape)

    def draw(self, dtype, shape):
        """The extremes come often, since they are what saturates or overflows."""
        limits = np.iinfo(dtype)
        values = self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        kinds = self.random.integers(0, 8, shape)
        return np.where(kinds == 0, limits.min, np.where(kinds == 1, limits.max, values)).astype(dtype)

    def constant(self, values):
        self.weights[f"w{len(self.weights)}"] = values
        return f"%w{len(self.weights) - 1}"

    def weight(self, dtype, *shape):
        return self.constant(self.draw(dtype, shape))

    def keep(self, text):
        self.results.append(f'reshape(cast({text}, dtype="int32"), newshape=[-1])')

    def text(self):
        parameters = ", ".join(f"%{name}: Tensor[({', '.join(map(str, tensor.shape))}), {tensor.dtype}]"
                               for name, tensor in {"x": self.x, **self.weights}.items())
        return f"def @main({parameters}) {{ concatenate(({', '.join(self.results)},)) }}"


def requantize(sums, multiplier, shift):
    """TensorFlow Lite's MultiplyByQuantizedMultiplier, in the steps of its specification."""
    product = (sums << np.maximum(shift, 0)).astype(np.int32) * multiplier.astype(np.int64)
    nudged = product + np.where(product >= 0, 1 << 30, 1 - (1 << 30))
    high, right = np.sign(nudged) * (abs(nudged) >> 31), np.maximum(-shift, 0).astype(np.int64)
    return np.sign(high) * ((abs(high) + (1 << right >> 1)) >> right)


def quantized_dense(rows, depth, columns):
    """Also returns a function that computes it."""
    net = IntegerNetwork(rows, depth)
    weights, bias = net.draw("int8", (columns, depth)), net.draw("int16", columns).astype(np.int32)
    multiplier = net.random.integers(1 << 30, 1 << 31, columns, np.int32)
    multiplier[::4] = 1 << 30  # so that both roundings meet ties
    shift = net.random.integers(-12, -8, columns, np.int32)
    sums = f'nn.dense(%x, {net.constant(weights)}, out_dtype="int32") + {net.constant(bias)}'
    scaled = f"fixed_point_scale({sums}, {net.constant(multiplier)}, {net.constant(shift)})"
    net.keep(f'cast(clip({scaled} + 3, a_min=-128f, a_max=127f), dtype="int8")')
    return net, lambda x: np.clip(requantize(x.astype(np.int64) @ weights.T + bias, multiplier, shift) + 3, -128, 127)


def mixtures():
    """Each pair of signs and widths, depths that fill no whole step, padding with a value, and run-time weights."""
    net, wide = IntegerNetwork(1, 5, 6, 21), 'out_dtype="int32"'
    matrix, unsigned = "reshape(%x, newshape=[9, 70])", 'cast(%x, dtype="uint8")'
    for source, weights in ("uint8", "int8"), ("int8", "uint8"), ("int16", "int8"), ("int16", "int16"):
        factor = f' * cast(255, dtype="{source}")' if source == "int16" else ""
        net.keep(f'nn.dense(cast({matrix}, dtype="{source}"){factor}, {net.weight(weights, 19, 70)}, {wide})')
    net.keep(f"nn.dense({matrix}, {net.weight('int8', 3, 70)})")  # an int8 result wraps
    stack = "reshape(%x, newshape=[2, 9, 35])"
    net.keep(f"nn.batch_matmul({stack}, {stack}, transpose_b=True, {wide})")

    def convolve(x, value, weights, attributes):
        padded = f"nn.pad({x}, {value}, pad_width=[[0, 0], [1, 2], [2, 1], [0, 0]])"
        net.keep(f'nn.conv2d({padded}, {weights}, data_layout="NHWC", kernel_layout="OHWI", {attributes}, {wide})')

    convolve("%x", -7, net.weight("int8", 5, 3, 3, 21), "strides=[2, 1]")
    convolve(unsigned, 200, net.weight("int8", 6, 2, 3, 7), "groups=3")
    convolve("%x", -128, net.weight("int8", 21, 3, 3, 1), "groups=21")
    planes = "reshape(%x, newshape=[1, 3, 10, 21])"
    net.keep(f"nn.conv2d({planes}, {net.weight('int8', 8, 3, 3, 3)}, padding=[1, 1], {wide})")
    wild = np.array([0.5, 1.5, 300, 1e9, 1e30, np.inf, np.nan] * 3, np.float32)  # ties, overflows and NaNs
    floats = f'cast(%x, dtype="float32") * {net.constant(wild)}'
    for dtype in "int8", "uint8", "int16":
        net.keep(f'qnn.quantize({floats}, 1f, 0, out_dtype="{dtype}", rounding="even")')
        net.keep(f'cast({floats}, dtype="{dtype}")')
    net.keep(f"fixed_point_scale({net.weight('int32', 21)} + cast(%x, dtype=\"int32\"), {net.weight('int32', 21)}, "
             f"{net.constant(np.arange(21, dtype=np.int32) * 5 % 34 - 31)})")
    return net


def firmware_layers():
    """What a microcontroller treats specially: patches, nibbles, long distances and each rescaling."""
    net, wide = IntegerNetwork(1, 3, 7, 320), 'out_dtype="int32"'

    def nibbles(*shape):
        return net.constant(net.draw("int8", shape) >> 4)

    def convolve(x, weights, attributes="groups=1"):
        padded = f"nn.pad({x}, 9, pad_width=[[0, 0], [1, 1], [1, 1], [0, 0]])"
        return f'nn.conv2d({padded}, {weights}, data_layout="NHWC", kernel_layout="OHWI", {attributes}, {wide})'

    def image(*shape):
        return f"reshape(%x, newshape=[1, {', '.join(map(str, shape))}])"

    net.keep(convolve(image(32, 70, 3), net.weight("int8", 16, 3, 3, 3), "strides=[6, 5]"))
    net.keep(convolve("%x", net.weight("int8", 3, 3, 3, 320)))
    net.keep(convolve(f'cast({image(7, 30, 32)}, dtype="uint8")', nibbles(5, 2, 3, 32), "strides=[3, 2]"))
    net.keep(convolve(image(14, 10, 48), net.weight("int8", 48, 3, 3, 1), "strides=[5, 1], groups=48"))
    net.keep(f'nn.max_pool2d({image(8, 40, 21)}, pool_size=[3, 3], strides=[4, 9], padding=[1, 1], layout="NHWC")')
    net.keep(f"nn.dense(reshape(%x, newshape=[1, 6720]), {nibbles(7, 6720)}, {wide})")

    sums = f"nn.dense(reshape(%x, newshape=[10, 672]), {net.weight('int8', 8, 672)}, {wide})"
    multipliers = np.array([1 << 30] * 4 + [0, (1 << 31) - 1, 1234567890, 2000000000], np.int32)
    for shifts in [-1, -2, -3, -13, 0, -31, -12, -13], [0, -2, -3, -13, 0, -1, -12, -13]:
        scaled = f"fixed_point_scale({sums}, {net.constant(multipliers)}, {net.constant(np.array(shifts, np.int32))})"
        net.keep(f"{scaled} + 5")
        net.keep(f"clip({scaled} + -7, a_min=-7f, a_max=1000000f)")
    bias, multiplier = net.draw("int32", 8).astype(np.int64) * 9, net.random.integers(1 << 14, 1 << 15, 8)
    shift = np.array([17, 20, 24, 31, 32, 33, 40, 23])
    product = f'(cast({sums}, dtype="int64") + {net.constant(bias)}) * {net.constant(multiplier)}'
    net.keep(f"right_shift({product} + {net.constant(1 << shift - 1)}, {net.constant(shift)})")
    return net


class IntegerTest(NetworkTest):
    def save(self, net):
        np.savez(self.folder / "weights.npz", **net.weights)
        np.save(self.folder / "x.npy", net.x)
        return [self.write("net.ir", net.text()), "--weights", "weights.npz"]

    def evaluate(self, net, x):
        return self.reference(self.write("net.ir", net.text()), {"x": x, **net.weights}).view(np.int32)

    def instructions(self, model, *flags):
        self.ampc(*model, *flags, "--emit", "asm", "-o", "net.s")
        return self.read("net.s")

    def test_a_quantized_dense_layer_has_the_bits_of_tensorflow_lite(self):
        for shape in (1, 640, 128), (33, 70, 37):
            net, compute = quantized_dense(*shape)
            model, expected = self.save(net), compute(net.x).ravel()
            self.assertGreater(len(set(expected)), 50)
            np.testing.assert_array_equal(self.evaluate(net, net.x), expected)
            for flags in [], ["--imitate", "cascadelake"], ["--threads", "3"], ["--reproducible"]:
                np.testing.assert_array_equal(self.run_model(model, *flags), expected, str(flags))

    def test_vectors_rescale_any_sum_as_tensorflow_lite_does(self):
        net = IntegerNetwork(50, 1)
        factors = np.resize(np.int32([1, -3, 1 << 24, 12345, -(1 << 24) + 1]), 37)  # ties, and the lowest int32
        multipliers = np.resize(np.int32([1 << 30, 0, 2000000000, 1234567890]), 37)
        sums, expected = net.x * factors, []
        for shifts in np.resize(np.int32([-1, -2, -3, -13, -31, -24, -7]), 37), np.resize(np.int32([0, -1, -9]), 37):
            net.keep(f'fixed_point_scale(cast(%x, dtype="int32") * {net.constant(factors)}, '
                     f"{net.constant(multipliers)}, {net.constant(shifts)}) + 5")
            expected.append(requantize(sums.astype(np.int64), multipliers, shifts) + 5)
        for flags in [], ["--target", self.execute("cc", "-dumpmachine").stdout.strip()]:
            np.testing.assert_array_equal(self.run_model(self.save(net), *flags), np.ravel(expected), str(flags))

    def test_a_dense_layer_is_one_kernel_with_a_byte_for_each_weight(self):
        model = self.save(quantized_dense(8, 256, 64)[0])
        for cpu, instruction in [("cascadelake", "vpdpbusd"), ("alderlake", "vpdpbusd"), ("skylake-avx512", "vpmaddwd"),
                                 ("cortex-a76", "sdot"), ("neoverse-n2", "smmla"), ("cortex-m4", "smlad"),
                                 ("cortex-m55", "vmlava"), ("cortex-m0", "muls"), ("rv32imac", "mul")]:
            with self.subTest(cpu):
                self.assertRegex(self.instructions(model, "--cpu", cpu), rf"\s{instruction}\b")
                report = self.report(model, "--cpu", cpu)
                self.assertEqual(len(report["steps"]), 1)
                self.assertLessEqual(report["weight_bytes"], 64 * (256 + 16))

    def test_each_instruction_agrees_with_the_evaluator(self):
        net = mixtures()
        model, expected = self.save(net), self.evaluate(net, net.x)
        imitated = "cascadelake", "alderlake", "neoverse-n2", "cortex-m0", "cortex-m4", "cortex-m55"
        baseline = ["--target", self.execute("cc", "-dumpmachine").stdout.strip()]
        for flags in [], baseline, *(["--imitate", cpu] for cpu in imitated):
            np.testing.assert_array_equal(self.run_model(model, *flags), expected, str(flags))

        self.write("main.c", FILTER)
        for cpu in "haswell", "cortex-a72", "cortex-a76", "neoverse-n2":
            architecture = "x86_64" if cpu == "haswell" else "aarch64"
            self.ampc(*model, "--cpu", cpu, "-o", "net.o")
            self.execute(f"{architecture}-linux-gnu-gcc", "-static", "main.c", "net.o")
            done = self.execute(f"qemu-{architecture}", "-cpu", "max", "a.out", input=net.x.tobytes(), text=False)
            np.testing.assert_array_equal(np.frombuffer(done.stdout, np.int32), expected, cpu)

    def test_microcontrollers_agree_with_the_evaluator(self):
        for net in mixtures(), quantized_dense(5, 70, 37)[0], firmware_layers():
            model = self.save(net)
            for board in "m0", "m4", "m55", "rv32":
                result = measure([AMPC, *model], BOARDS[board], self.folder)
                x = np.fromfile(self.folder / "buffers.bin", np.int8, net.x.size).reshape(net.x.shape)
                self.assertGreater(len(np.unique(x)), 100)
                expected = self.evaluate(net, x)
                np.testing.assert_array_equal(np.frombuffer(result.outputs, np.int32, expected.size), expected, board)
                self.assertLessEqual(result.stack_used, result.report["stack_bytes"])

    def test_a_microcontroller_stores_weights_of_four_bits_two_to_a_byte(self):
        net = IntegerNetwork(4, 256)
        net.keep(f'nn.dense(%x, {net.constant(net.draw("int8", (64, 256)) >> 4)}, out_dtype="int32")')
        model, expected = self.save(net), self.evaluate(net, net.x)
        for cpu in "cortex-m0", "cortex-m4", "cortex-m55":
            self.assertLessEqual(self.report(model, "--cpu", cpu)["weight_bytes"], 64 * (128 + 4), cpu)
            np.testing.assert_array_equal(self.run_model(model, "--imitate", cpu), expected, cpu)

    def test_no_tile_takes_a_reserved_register(self):
        model = self.save(quantized_dense(30, 64, 8)[0])
        for cpu in "cortex-m0", "cortex-m4", "cortex-m55":
            self.assertNotRegex(self.instructions(model, "--cpu", cpu, "--features=+reserve-r9"), r"\br9\b", cpu)
        self.assertRegex(self.instructions(model, "--cpu", "cortex-m4"), r"\br9\b")

    def test_a_residual_block_stores_only_bytes_and_needs_no_floats(self):
        net = IntegerNetwork(512, 16)

        def layer(x):
            sums = f'nn.dense({x}, {net.weight("int8", 16, 16)}, out_dtype="int32")'
            return f'cast(clip(fixed_point_scale({sums}, 1500000000, -8), a_min=-128f, a_max=127f), dtype="int8")'

        terms = [f'fixed_point_scale(cast({layer("%x")}, dtype="int32") * 1024, 1200000000, -1)' for _ in range(2)]
        net.keep(f'sum(cast(cast(right_shift({" + ".join(terms)}, 10), dtype="int8"), dtype="int32") + 3, axis=[0])')
        model = self.save(net)
        self.assertLessEqual(self.report(model, "--cpu", "cortex-m55")["workspace_bytes"], 2 * net.x.size)
        self.assertNotRegex(self.instructions(model, "--cpu", "cortex-m0"), "__aeabi_(f|d|u?[il]2[fd])")

    def test_a_pad_with_a_zero_point_copies_nothing(self):
        net = IntegerNetwork(1, 8, 6, 6)
        padded = "nn.pad(%x, -5, pad_width=[[0, 0], [0, 0], [1, 1], [1, 1]])"
        weights = net.draw("int8", (4, 8, 3, 3))
        net.keep(f'nn.conv2d({padded}, {net.constant(weights)}, out_dtype="int32")')
        model = self.save(net)
        self.assertEqual(self.kinds(model)[0], "contract")
        bordered = np.pad(net.x[0], [(0, 0), (1, 1), (1, 1)], constant_values=-5)
        windows = np.lib.stride_tricks.sliding_window_view(bordered, (3, 3), (1, 2))
        expected = np.einsum("chwij,ocij->ohw", windows.astype(np.int32), weights.astype(np.int32))
        np.testing.assert_array_equal(self.run_model(model), expected.ravel())
