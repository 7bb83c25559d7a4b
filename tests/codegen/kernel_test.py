"""Layers large enough for blocks, Winograd's form and threads, which small random graphs seldom reach."""

import numpy as np
from network import Network, NetworkTest, error_of

BOUNDS = {"fp32": 2e-5, "bf16": 0.01, "fp16": 0.002}
FILTER = """#include <stdio.h>
#include "net.h"
static float x[%d], y[%d];
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES];
int main(void) {
    return fread(x, sizeof x, 1, stdin) != 1 || net_run(x, y, workspace) || fwrite(y, sizeof y, 1, stdout) != 1;
}
"""


def convolutions():
    """Odd sizes and a batch: partial tiles, a stride, and rows that share a cache set."""
    net = Network((2, 3, 23, 18))
    x = net.call(f"nn.relu({net.convolve('%x', 3, 32, 5)})")
    x = net.call(f"nn.relu({net.convolve(x, 32, 32, 3)} + {x})")
    x = net.convolve(net.convolve(x, 32, 19, 3, 2), 19, 1024, 1, 2)
    net.convolve(x, 1024, 40, 1)
    return net


def attention():
    net = Network((37, 48))
    x = net.attend(heads=3, scale=0.1)
    x = net.call(f"nn.layer_norm({x}, {net.weight(48, mean=1)}, {net.weight(48)})")
    net.call(f"nn.gelu(nn.dense({x}, {net.weight(75, 48)}))")
    return net


class KernelTest(NetworkTest):
    def test_each_kind_of_core_agrees_with_the_evaluator(self):
        for net in convolutions(), attention():
            model, expected = self.save(net), self.expected(net)
            for precision, imitated in [("fp32", None), ("bf16", None), ("fp16", None), ("fp16", "cortex-m55")]:
                with self.subTest(shape=net.shape, precision=precision, imitated=imitated):
                    flags = ["--precision", precision, *(["--imitate", imitated] if imitated else [])]
                    self.assertLess(error_of(self.run_model(model, *flags), expected), BOUNDS[precision])

    def test_arm_multiplies_matrices_of_bfloat16(self):
        for net in convolutions(), attention():
            model, expected = self.save(net), self.expected(net)
            self.ampc(*model, "--cpu", "neoverse-n2", "-o", "net.o")
            self.assertIn("bfmmla", self.execute("aarch64-linux-gnu-objdump", "-d", "net.o").stdout)
            self.write("main.c", FILTER % (net.sample().size, expected.size))
            self.execute("aarch64-linux-gnu-gcc", "-static", "main.c", "net.o", "-o", "main")
            done = self.execute("qemu-aarch64", "-cpu", "max", "main", input=net.sample().tobytes(), text=False)
            self.assertLess(error_of(np.frombuffer(done.stdout, np.float32), expected), BOUNDS["bf16"])

    def test_threads_change_no_bits(self):
        for net in convolutions(), attention():
            model = self.save(net)
            np.testing.assert_array_equal(self.run_model(model), self.run_model(model, "--threads", "3"))

    def test_winograd_is_used_only_where_it_may_be(self):
        net = Network((1, 16, 24, 24))
        net.convolve(net.convolve("%x", 16, 64, 1), 64, 64, 3)
        model = self.save(net)
        server = ["--cpu", "haswell"]
        self.assertIn("winograd", self.kinds(model, *server))
        for flags in ([*server, "--convolution", "direct"], [*server, "--reproducible"], ["--cpu", "cortex-m55"]):
            self.assertNotIn("winograd", self.kinds(model, *flags))

    def test_a_long_sum_is_taken_in_sections_with_the_same_bits(self):
        for shape, layer in [((61, 6144), lambda net: net.call(f"nn.dense(%x, {net.weight(75, 6144)})")),
                             ((1, 768, 13, 13), lambda net: net.convolve("%x", 768, 72, 3, 2))]:
            net = Network(shape)
            net.call(f"nn.relu({layer(net)})")
            model = [*self.save(net), "--precision", "fp32", "--imitate", "skylake-avx512"]
            self.assertIn("sections", self.ampc(*model, "--emit", "plan").stdout)
            whole = self.run_model(model, "--step-work", "1000000000")
            self.assertLess(error_of(whole, self.expected(net)), BOUNDS["fp32"])
            for threads in "1", "3":
                np.testing.assert_array_equal(self.run_model(model, "--threads", threads), whole)

    def test_a_wide_dilation_stages_only_what_it_reads(self):
        net = Network((1, 3, 20, 45))
        x = net.call(f"nn.conv2d(%x, {net.weight(24, 3, 3, 3)}, dilation=[7, 400], padding=[7, 400])")
        x = net.call(f"reshape(nn.conv2d({x}, {net.weight(24, 24, 3, 2)}, dilation=[300, 19], strides=[1, 2], "
                     "padding=[300, 19, 300, 0]), newshape=[1, 24, 460])")
        net.call(f"nn.conv1d({x}, {net.weight(5, 24, 3)}, dilation=[200], padding=[400, 0])")
        model, expected = self.save(net), self.expected(net)
        for flags in [], ["--imitate", "cortex-m4"]:
            self.assertLess(error_of(self.run_model(model, *flags), expected), BOUNDS["bf16"])
        buffers = self.report(model, "--cpu", "cortex-m4")["buffers"]
        self.assertLessEqual(max(buffer["bytes"] for buffer in buffers if buffer["role"] == "scratch"), 8192)

    def test_norm_residual_and_activation_join_their_convolution(self):
        net = Network((1, 8, 6, 6))
        x = net.call(f"nn.relu({net.convolve('%x', 8, 8, 1)})")
        net.call(f"sigmoid({net.convolve(x, 8, 8, 1)} + {x})")
        self.assertEqual(self.kinds(self.save(net)), ["contract", "contract"])

    def test_hard_swish_after_a_layer_does_not_divide(self):
        net = Network((1, 8, 5, 5))
        x = net.convolve("%x", 8, 64, 1)
        net.call(f"{x} * clip({x} + 3f, a_min=0f, a_max=6f) / 6f")
        model, flags = self.save(net), ["--precision", "fp32"]
        self.assertNotIn("/ 6", self.ampc(*model, *flags, "--emit", "plan").stdout)
        self.assertIn("/ 6", self.ampc(*model, *flags, "--reproducible", "--emit", "plan").stdout)
        self.assertLess(error_of(self.run_model(model, *flags), self.expected(net)), 1e-6)

    def test_concatenation_copies_nothing(self):
        net = Network((1, 8, 6, 6))
        parts = ", ".join(net.convolve("%x", 8, outputs, 1) for outputs in (5, 16))
        net.convolve(net.call(f"concatenate(({parts}), axis=1)"), 21, 4, 1)
        self.assertEqual(self.kinds(self.save(net)), ["contract"] * 3)

    def test_a_cast_after_a_sum_keeps_subnormals(self):
        self.write("net.ir", "def @main(%x: Tensor[(4, 32), float32]) {\n"
                   '  cast(cast(nn.max_pool1d(reshape(%x, newshape=[1, 4, 32]), pool_size=[1], layout="NWC"),\n'
                   '            dtype="bfloat16"), dtype="float32")\n}\n')
        np.save(self.folder / "x.npy", np.full((4, 32), 2.0**-130, np.float32))
        np.testing.assert_array_equal(self.run_model(["net.ir"]), np.float32(2.0**-130))
