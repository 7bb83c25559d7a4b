"""Real AMX objects, on the hardware if this machine has it, and else under the emulator of this folder."""

import json
import os
import pathlib
import sys
import unittest

import numpy as np
from command import AMPC, ROOT, STRICT
from onnx import TensorProto, helper, numpy_helper

sys.path.append(str(ROOT / "tests/codegen"))
from network import Network, NetworkTest, error_of  # noqa: E402

FLAGS = set(pathlib.Path("/proc/cpuinfo").read_text().split())
HAS_AMX = "amx_tile" in FLAGS
EMULATED = {**os.environ, "LD_PRELOAD": str(AMPC.parent / "tests/amx/emulator.so")}

# Each buffer ends where a page that is not mapped begins. With an argument, it first does what makes Linux refuse AMX.
CALLER = """#define _DEFAULT_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include "net.h"
static void *before_guard(size_t size) {
    size_t pages = (size + 4095) / 4096 * 4096;
    char *start = mmap(NULL, pages + 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + 4096, pages, PROT_READ | PROT_WRITE);
    return memset(start + 4096 + pages - size, 0xff, size);
}
int main(int count, char **words) {
    (void)words;
    if (count > 1 && sigaltstack(&(stack_t){.ss_sp = before_guard(8192), .ss_size = 8192}, NULL)) return 1;
    void *x = before_guard(INPUT), *y = before_guard(OUTPUT);
    if (fread(x, INPUT, 1, stdin) != 1) return 1;
    int status = net_run(x, y, before_guard((NET_WORKSPACE_BYTES + 63) / 64 * 64));
    return status == NET_AMX_REFUSED ? 2 : status || fwrite(y, OUTPUT, 1, stdout) != 1;
}
"""

# Preloaded, it does the same to any program.
SMALL_STACK = """#include <signal.h>
__attribute__((constructor)) static void start(void) {
    static char stack[8192];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0);
}
"""

# A right use of the tiles, unless its argument names a mistake.
MISUSE = """#include <sys/mman.h>
#define ASK __asm__ volatile("movl $158, %%eax; syscall" : : "D"(0x1023), "S"(18) : "rax", "rcx", "r11")
#define LOAD __asm__ volatile("ldtilecfg %0" : : "m"(shapes))
#define RUN(text) __asm__ volatile(text : : "r"(page + 4096 - 1024), "r"(stride) : "memory")
int main(int count, char **words) {
    unsigned char shapes[64] = {1};
    char *page = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(page + 4096, 4096, PROT_NONE);
    for (int i = 0; i < 8; i++) shapes[16 + 2 * i] = 64, shapes[48 + i] = 16;
    char mistake = count > 1 ? *words[1] : 0;
    long stride = mistake == 's' ? 68 : 64;
    if (mistake == 'h') shapes[48] = 17;
    if (mistake == 'm') shapes[48 + 2] = 15;
    if (mistake != 'p') ASK;
    if (mistake != 'c') LOAD;
    RUN("tileloadd (%0,%1), %%tmm1");
    RUN("tdpbssd %%tmm2, %%tmm1, %%tmm0");
    RUN("tilerelease");
    if (mistake == 'r') RUN("tilezero %%tmm0");
}
"""


def convolutions():
    """A batch through taps that share a step, gaps between lines, strides, dilation, groups, and every kind of tail."""
    net = Network((2, 3, 37, 29))
    x = net.call(f"nn.relu({net.convolve('%x', 3, 40, 7, 2)})")
    x = net.call(f"nn.relu({net.convolve(x, 40, 40, 3)} + {x})")
    x = net.call(f"nn.conv2d({x}, {net.weight(64, 40, 2, 3)}, dilation=[3, 2])")
    x = net.call(f"nn.conv2d({x}, {net.weight(64, 4, 3, 3)}, groups=16, padding=[1, 1])")
    x = net.call(f"nn.conv2d({x}, {net.weight(96, 32, 3, 1)}, groups=2)")
    x = net.convolve(net.convolve(x, 96, 75, 3, 2), 75, 288, 1)
    net.convolve(x, 288, 49, 1, 2)
    return net


def attention():
    net = Network((77, 96))
    x = net.attend(heads=2, scale=0.05)
    net.call(f"nn.gelu(nn.dense({x}, {net.weight(75, 96)}))")
    return net


def one_product(rows):
    net = Network((rows, 64))
    net.call(f"nn.dense(%x, {net.weight(80, 64)})")
    return net


@unittest.skipUnless(FLAGS.issuperset({"avx512bw", "avx512vbmi", "avx512_vnni"}), "the emulator needs AVX-512")
class AmxTest(NetworkTest):
    def run_on_amx(self, model, *flags):
        self.ampc("run", *model, *flags, "--input", "x.npy", "-o", "y.npy", env=EMULATED)
        return np.load(self.folder / "y.npy").ravel()

    def products(self, model, *flags):
        """Whether each contraction is on AMX."""
        self.ampc(*model, *flags, "--cpu=sapphirerapids", "--emit=plan", "-o", "plan.txt")
        tiles = [line for line in self.read("plan.txt").splitlines() if "tile:" in line and " of columns" in line]
        return ["with tdp" in line for line in tiles]

    def link(self, model, sample, output_bytes, *flags):
        self.ampc(*model, *flags, "-o", "net.o")
        self.assertEqual(self.execute("nm", "-u", "net.o").stdout, "")
        sizes = f"-DINPUT={sample.nbytes}", f"-DOUTPUT={output_bytes}"
        self.execute("cc", *STRICT, *sizes, self.write("main.c", CALLER), "net.o")

    def call(self, sample, *words, status=0):
        return self.execute("./a.out", *words, input=sample.tobytes(), text=False, env=EMULATED, status=status).stdout

    def test_bfloat16_agrees_with_the_evaluator_and_the_imitation(self):
        for net in convolutions(), attention():
            model = [*self.save(net), "--precision=bf16"]
            self.assertEqual(set(self.products(model)), {True})
            found = self.run_on_amx(model)
            self.assertLess(error_of(found, self.expected(net)), 0.012)
            np.testing.assert_array_equal(found, self.run_on_amx(model, "--threads=3"))
            self.assertLess(error_of(self.run_model(model, "--imitate=sapphirerapids"), found), 0.004)

    def test_integers_have_the_bits_of_vector_code(self):
        for net in convolutions(), attention():
            model = self.save(net)
            self.ampc("tune", *model, "--precision=int8", "--input=x.npy", "-o", "policy.json")
            model += ["--policy=policy.json"]
            self.assertIn(True, self.products(model))
            expected = self.run_on_amx(model, "--features=-amx-tile")
            np.testing.assert_array_equal(self.run_on_amx(model, "--threads=2"), expected)

    def test_an_infinity_stays_in_its_group(self):
        for channels, groups in (64, 16), (32, 2), (18, 3):
            net = Network((1, channels, 12, 12))
            x = net.call("nn.max_pool2d(%x, pool_size=[1, 1])")  # pools put the channels innermost
            x = net.call(f"nn.conv2d({x}, {net.weight(channels, channels // groups, 3, 3)}, groups={groups})")
            net.call(f"nn.max_pool2d({x}, pool_size=[1, 1])")
            model, sample = [*self.save(net), "--precision=bf16"], net.sample()
            self.assertEqual(self.products(model), [True])
            self.assertIn(f"column < {min(channels, 32)}:", self.read("plan.txt"))
            sample[0, 1, 3, 3], sample[0, -1, 8, 9] = np.inf, np.nan
            np.save(self.folder / "x.npy", sample)
            expected = self.reference("net.ir", {"x": sample, **net.weights})
            np.testing.assert_allclose(self.run_on_amx(model), expected, atol=0.05)

    def test_a_budget_changes_no_bits(self):
        model = [*self.save(convolutions()), "--precision=bf16"]
        ram = self.report(model, "--cpu=sapphirerapids")["ram_bytes"]
        np.testing.assert_array_equal(self.run_on_amx(model, f"--max-ram={ram * 3 // 4}"), self.run_on_amx(model))

    def test_rows_and_columns_follow_a_run_time_length(self):
        random = np.random.default_rng(0)
        weights = np.float32(random.integers(-1, 2, (64, 48)))
        nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Transpose", ["h"], ["t"]),
                 helper.make_node("MatMul", ["h", "t"], ["y"])]
        ports = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
                 for name, shape in (("x", ["n", 64]), ("y", ["n", "n"]))]
        graph = helper.make_graph(nodes, "net", *ports, [numpy_helper.from_array(weights, "w")])
        self.write("net.onnx", helper.make_model(graph).SerializeToString())
        model = ["net.onnx", "--bound=n=70", "--precision=bf16"]
        self.assertTrue(self.products(model)[0])
        for length, flags in (1, []), (17, ["--threads=2"]), (70, []):
            x = np.float32(random.integers(-1, 2, (length, 64)))
            np.save(self.folder / "x.npy", x)
            expected = x @ weights @ weights.T @ x.T
            np.testing.assert_allclose(self.run_on_amx(model, *flags), expected.ravel(), rtol=2**-8)

    def test_nothing_is_read_outside_an_input(self):
        for rows in 13, 47:
            net = one_product(rows)
            model, sample = self.save(net), (net.sample().view(np.uint32) >> 16).astype(np.uint16)
            self.link(model, sample, rows * 80 * 2, "--cpu=sapphirerapids", "--precision=bf16", "--narrow-io")
            self.assertIn("tdpbf16ps", self.execute("objdump", "-d", "net.o").stdout)
            found = (np.frombuffer(self.call(sample), np.uint16).astype(np.uint32) << 16).view(np.float32)
            self.assertLess(error_of(found, self.expected(net)), 0.01)

    def test_a_refusal_is_named_or_leads_to_the_next_variant(self):
        net = one_product(40)
        model, sample = self.save(net), net.sample()
        self.link(model, sample, 40 * 80 * 4, "--cpu=sapphirerapids", "--precision=bf16")
        self.call(sample, "refused", status=2)
        for flags in ["--cpu=sapphirerapids,haswell", "--precision=bf16"], ["--cpu=sapphirerapids", "--precision=fp32"]:
            self.link(model, sample, 40 * 80 * 4, *flags)
            for words in [], ["refused"]:
                found = np.frombuffer(self.call(sample, *words), np.float32)
                self.assertLess(error_of(found, self.expected(net)), 0.01)

    def test_a_refusal_stops_only_the_commands_that_need_amx(self):
        self.execute("cc", "-shared", "-fPIC", self.write("stack.c", SMALL_STACK), "-o", "stack.so")
        refused = {**EMULATED, "LD_PRELOAD": f"{EMULATED['LD_PRELOAD']}:./stack.so"}
        model = [*self.save(one_product(40)), "--input=x.npy"]
        for command in ["compare"], ["run", "-o", "y.npy"]:
            words = [*command, *model, "--precision=bf16"]
            self.assertIn("does not let this process use AMX", self.ampc(*words, env=refused, status=1).stderr)
            self.ampc(*words, "--features=-amx-tile", env=refused)
        for env, name in (refused, "refused"), (os.environ, "usual"):
            self.ampc(*model, "--cpu=cortex-m4", "--precision=int8", "--self-test", "--name=net", "-o", name, env=env)
        self.assertEqual((self.folder / "refused").read_bytes(), (self.folder / "usual").read_bytes())

    def test_vectors_take_a_single_row(self):
        for precision in "bf16", "fp32":
            self.assertEqual(self.products(self.save(one_product(1)), "--precision", precision), [False])

    def test_a_single_row_follows_the_other_user_of_its_weights(self):
        net = one_product(40)
        row = net.call("nn.dense(max(%x, axis=[0], keepdims=True), %w0)")
        net.call(f"%0 + {row}")
        model = [*self.save(net), "--precision=bf16"]
        self.assertEqual(self.products(model), [True, True])
        self.assertLess(error_of(self.run_on_amx(model), self.expected(net)), 0.01)

    def test_taps_share_a_step_only_if_no_user_of_the_weights_dilates_them(self):
        net = Network((1, 8, 12, 12))
        weights = net.weight(32, 8, 3, 3)
        net.call(" + ".join(f"nn.conv2d(%x, {weights}, dilation=[{d}, {d}], padding=[{d}, {d}])" for d in (1, 2)))
        self.assertLess(error_of(self.run_on_amx(self.save(net), "--precision=bf16"), self.expected(net)), 0.01)

    def test_the_default_is_amx_and_bench_measures_its_peak(self):
        model = self.save(attention())
        timing = json.loads(self.ampc("bench", *model, "--input=x.npy", "--repeats=1", "--json", env=EMULATED).stdout)
        self.assertIn("tdpbf16ps", "".join(kernel["description"] for kernel in timing["kernels"]))
        self.assertGreater(timing["share_of_peak"], 0)

    def test_what_hardware_faults_on_ends_the_program(self):
        self.execute("cc", self.write("misuse.c", MISUSE))
        self.execute("./a.out", env=EMULATED)
        for mistake, reason in [("permission", "without permission"), ("configuration", "not configured"),
                                ("released", "not configured"), ("height", "impossible shape"),
                                ("mismatch", "do not match"), ("stride", "")]:
            done = self.execute("sh", "-c", f"./a.out {mistake} || exit 1", env=EMULATED, status=1)
            self.assertIn("" if HAS_AMX else reason, done.stderr)
