"""Models on WebAssembly, 32-bit Arm and RISC-V with vectors, under Node and QEMU."""

import re

import numpy as np
from command import STRICT
from network import Network, NetworkTest, error_of
from platforms import PLATFORMS

CLASSES = 12
BOUNDS = {"fp32": 1e-5, "fp16": 0.004, "bf16": 0.03, "int8": 0.15}
UNSUPPORTED_CPU = 5

# The disassembler's flags for each platform, and what its objects must multiply with in floats and in integers.
VECTORS = {
    "wasm": ([], r"f32x4\.mul", r"i32x4\.dot_i16x8_s"),
    "a7": (["--mattr=+neon,+vfp4"], r"vfma\.f32\tq", r"vmla\.i32\tq"),
    "rvv": (["--mattr=+v"], r"vfmacc\.v", r"vmacc\.v"),
}

# Runs the model on x.bin, and exits with its status, or with 100 if it took more stack than its header says.
CALLER = """#include <stdio.h>
#include "net.h"
enum { PAINTED_BYTES = 40000, PAINT = 0xa5, OWN_BYTES = 48 /* that the caller may have below its alloca */ };
static float x[NET_X_ELEMENTS], y[NET_OUTPUT0_ELEMENTS];
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES + 1];
int main(void) {
    FILE *input = fopen("x.bin", "rb"), *output = fopen("y.bin", "wb");
    if (!input || !output || fread(x, sizeof x, 1, input) != 1) return 101;
    volatile int one = 1;
    volatile unsigned char *volatile top = __builtin_alloca(one);
    for (int i = OWN_BYTES; i <= PAINTED_BYTES; i++) top[-i] = PAINT;
    int status = net_run(x, y, workspace), used = PAINTED_BYTES;
    while (used > OWN_BYTES && top[-used] == PAINT) used--;
    if (used > NET_STACK_BYTES + OWN_BYTES) return 100;
    return fwrite(y, sizeof y, 1, output) != 1 || fclose(output) ? 101 : status;
}
"""

# Every step keeps a subnormal, except that arithmetic may flush it unless the code is reproducible.
SUBNORMALS = """def @main(%x: Tensor[(16), float32]) {
  concatenate((cast(cast(%x, dtype="float16"), dtype="float32"), cast(cast(%x, dtype="bfloat16"), dtype="float32"),
               cast(cast(%x, dtype="bool"), dtype="float32"), nn.relu(%x) + %x * 0.5f))
}"""


def four_small_networks():
    """A residual network, a MobileNet, a keyword spotter and an autoencoder, which read one input side by side."""
    net = Network((1, 3, 16, 16))

    def relu(x):
        return net.call(f"nn.relu({x})")

    def separable(x, inputs, outputs, stride):
        x = relu(
            f"nn.conv2d({x}, {net.weight(inputs, 1, 3, 3)}, groups={inputs}, strides=[{stride}, {stride}], "
            "padding=[1, 1])"
        )
        return relu(net.convolve(x, inputs, outputs, 1))

    def dense(x, inputs, outputs):
        return net.call(f"nn.bias_add(nn.dense({x}, {net.weight(outputs, inputs)}), {net.weight(outputs)})")

    def classify(x, channels):
        return net.call(f"nn.softmax({dense(f'nn.batch_flatten(nn.global_avg_pool2d({x}))', channels, CLASSES)})")

    stem = relu(net.convolve("%x", 3, 16, 3))
    residual = relu(f"{net.convolve(stem, 16, 16, 3)} + {stem}")
    mobile = separable(relu(net.convolve("%x", 3, 8, 3, 2)), 8, 16, 2)
    frames = relu(
        f"nn.conv2d(reshape(%x, newshape=[1, 1, 64, 12]), {net.weight(20, 1, 10, 4)}, strides=[2, 2], "
        "padding=[4, 1, 5, 1])"
    )
    code = relu(dense("nn.batch_flatten(%x)", 768, 8))
    ends = classify(residual, 16), classify(mobile, 16), classify(separable(frames, 20, 20, 1), 20)
    net.call(f"concatenate(({', '.join(ends)}, {dense(code, 8, CLASSES)}), axis=1)")
    return net


class PlatformCase(NetworkTest):
    def build_for(self, name, model, *flags):
        platform = PLATFORMS[name]
        self.ampc(*model, *platform.options.split(), *flags, "-o", "net.o")
        sources = self.write("main.c", CALLER), "net.o"
        self.execute(*platform.compiler.split(), *STRICT, "-O1", *sources, "-o", "main")

    def run_on(self, name, model, *flags):
        self.build_for(name, model, *flags)
        np.load(self.folder / "x.npy").tofile(self.folder / "x.bin")
        self.execute(*PLATFORMS[name].emulator.split(), "./main")
        return np.fromfile(self.folder / "y.bin", np.float32)

    def assert_near(self, found, expected, precision):
        for ours, theirs in zip(found.reshape(-1, CLASSES), expected.reshape(-1, CLASSES), strict=True):
            self.assertLess(error_of(ours, theirs), BOUNDS[precision])

    def check_networks(self, cases):
        """Each case is a platform and a precision."""
        model, expected = self.save(four_small_networks()), self.expected(four_small_networks())
        for name, precision in cases:
            calibration = ["--input=x.npy", "--max-error=0.5"] if precision == "int8" else []
            with self.subTest(name, precision=precision):
                self.assert_near(
                    self.run_on(name, model, f"--precision={precision}", *calibration), expected, precision
                )
                if name in VECTORS:
                    flags, floats, integers = VECTORS[name]
                    code = self.execute("llvm-objdump-19", "-d", *flags, "net.o").stdout
                    self.assertTrue(re.search(integers if precision == "int8" else floats, code))


class PlatformTest(PlatformCase):
    def test_floats_and_integers_in_vectors(self):
        """every_platform_test.py has every precision on every platform."""
        floats = ("wasm", "bf16"), ("a7", "fp16"), ("rvv-on-longer", "fp16"), ("rvv", "fp32")
        self.check_networks([*floats, *((name, "int8") for name in VECTORS)])

    def test_subnormals_on_neon(self):
        small = np.float32([1e-45, 1e-40, 1e-38, 6e-8, 3e-6, 6e-5, 1, 0])
        np.save(self.folder / "x.npy", np.concatenate([small, -small]))
        model = [self.write("net.ir", SUBNORMALS), "--precision=fp32"]
        expected = self.run_model(model, "--reproducible").view(np.uint32)
        self.assertAlmostEqual(expected.view(np.float32)[49], 1.5e-40, delta=1e-44)
        for name in "a7", "a8":
            np.testing.assert_array_equal(self.run_on(name, model).view(np.uint32)[:48], expected[:48])
        np.testing.assert_array_equal(self.run_on("a7", model, "--reproducible").view(np.uint32), expected)

    def test_the_assembly_for_neon_assembles(self):
        self.ampc(self.write("net.ir", SUBNORMALS), "--precision=fp32", "--cpu=cortex-a7", "--emit=asm", "-o", "net.s")
        self.execute("arm-linux-gnueabihf-gcc", "-c", "net.s")
        self.assertRegex(self.execute("arm-linux-gnueabihf-objdump", "-d", "net.o").stdout, r"vcvt\.f16\.f32\td")

    def test_an_older_32_bit_arm_is_refused(self):
        self.write("x.bin", bytes(64))
        self.build_for("a7", [self.write("net.ir", SUBNORMALS), "--precision=fp32"])
        for machine, status in ("cortex-a15", 0), ("cortex-a9", UNSUPPORTED_CPU), ("max,neon=off", UNSUPPORTED_CPU):
            self.execute("qemu-arm", "-cpu", machine, "./main", status=status)
