"""Banks of RAM, steps and hooks: the bits of one whole run, within the memory and the work that were stated."""

import re

import numpy as np
from codegen.network import Network
from codegen.platforms import PLATFORMS
from command import STRICT
from models import DIGITS, DOUBLE, SAMPLES
from rig import RigTest

RANDOM = np.random.default_rng(0)

# A repeat within a repeat, a while, a branch, a checked index, state, a length and a cache.
CONTROL = """
def @main(%rows: Tensor[(3, 4, 24), float32], %at: int32, %more: Tensor[("n", 24), float32],
          %total: Tensor[(24), float32], %cache: Tensor[("past", 24), float32], %w,
          output_tensor_names=["y", "z", "top", "next_total", "next_cache"]) {
  let %outer = loop.begin(True, turns=3);
  let %sum = loop.carried(%outer, %total);
  let %inner = loop.begin(loop.row(%outer, full(True, shape=[3], dtype="bool")), turns=4);
  let %h = loop.carried(%inner, %sum);
  let %next_h = loop.next(%h, tanh(nn.dense(%h + loop.row(%inner, loop.row(%outer, %rows)), %w)));
  let %next_sum = loop.next(%sum, loop.result(loop.end((%inner, %next_h)), %next_h) + %sum);
  let %first = loop.result(loop.end((%outer, %next_sum)), %next_sum);

  let %until = loop.begin(max(abs(%first)) < 100f);
  let %grown = loop.carried(%until, %first);
  let %doubled = %grown * 2f;
  let %next_grown = loop.next(%grown, %doubled);
  let %goes_on = loop.next(%until, max(abs(%doubled)) < 100f);
  let %large = loop.result(loop.end((%until, %next_grown, %goes_on)), %next_grown);

  let %chosen = if (%at < 2) { nn.dense(%large, %w) } else { %large + 1f };
  let %all = concatenate((%cache, nn.dense(%more, %w)));
  let %y = %chosen + take(%w, %at, axis=0, mode="fast");
  (%y, nn.dense(%more, %w) + sum(%all, axis=[0]), topk(%first, k=3, ret_type="indices"), %first, %all)
}"""
STREAMING = ["--state=next_*=*", "--bound=n=9", "--bound=past=20", "--precision=fp32"]

JOBS = r"""
#include <string.h>
#include "net.h"
#define CHECK(holds) do { if (!(holds)) return __LINE__; } while (0)
#define ALIGNED __attribute__((aligned(NET_WORKSPACE_ALIGN)))
static unsigned char fast[NET_WORKSPACE_FAST_BYTES + 1] ALIGNED, slow[NET_WORKSPACE_SLOW_BYTES + 1] ALIGNED;
static unsigned char state[NET_STATE_BYTES] ALIGNED, saved[NET_STATE_BYTES];
static float rows[NET_ROWS_ELEMENTS], more[NET_MORE_ELEMENTS], y[NET_Y_ELEMENTS], z[NET_Z_ELEMENTS];
static int32_t top[3], at;
static struct net_job job;
static int start(size_t n, void *first, void *second) {
    return net_start(&job, rows, &at, more, y, z, top, n, state, first, second);
}
int main(void) {
    int status, cancelled = NET_OK, partial = 0;
    for (int i = 0; i < NET_ROWS_ELEMENTS; i++) rows[i] = (float)(i % 7);
    CHECK(net_step(&job) == NET_NO_JOB && net_cancel(&job) == NET_OK && net_step(0) == NET_NULL_POINTER);
    CHECK(net_reset(state) == NET_OK);
    memcpy(saved, state, sizeof state);
    CHECK(start(2, fast, slow) == NET_OK && start(10, fast, slow) == NET_BAD_LENGTH && net_step(&job) == NET_NO_JOB);
    CHECK(start(2, fast, 0) == NET_NULL_POINTER && start(2, fast, slow + 1) == NET_MISALIGNED_WORKSPACE);

    at = 24;
    CHECK(start(2, fast, slow) == NET_OK);
    while ((status = net_step(&job)) == NET_PENDING) {}
    CHECK(status == NET_BAD_INDEX && net_step(&job) == NET_NO_JOB && !memcmp(saved, state, sizeof state));

    at = 1;
    for (int steps = 0; steps == 0 || status == NET_PENDING; steps++) {
        memcpy(state, saved, sizeof state);
        CHECK(start(2, fast, slow) == NET_OK);
        status = NET_PENDING;
        for (int i = 0; i < steps; i++) status = net_step(&job);
        cancelled = net_cancel(&job);
        partial += cancelled == NET_PARTIAL_STATE;
        CHECK(net_step(&job) == NET_NO_JOB && (steps > 1 || cancelled == NET_OK));
        CHECK(status == NET_OK || cancelled == NET_PARTIAL_STATE || !memcmp(saved, state, sizeof state));
    }
    CHECK(status == NET_OK && cancelled == NET_OK && partial > 0);
    return 0;
}
"""


def normal(*shape):
    return np.float32(RANDOM.normal(size=shape))


def wake_words():
    """The shape of MLPerf Tiny's visual wake words, a narrow MobileNet, less its repeated layers."""
    net, channels = Network((1, 3, 96, 96)), 8
    x = net.call(f"nn.relu({net.convolve('%x', 3, channels, 3, stride=2)})")
    for outputs, stride in (16, 1), (32, 2), (64, 2), (128, 2), (256, 2):
        x = net.call(
            f"nn.relu(nn.conv2d({x}, {net.weight(channels, 1, 3, 3)}, groups={channels}, "
            f"strides=[{stride}, {stride}], padding=[1, 1]))"
        )
        x, channels = net.call(f"nn.relu({net.convolve(x, channels, outputs, 1)})"), outputs
    net.call(f"nn.softmax(nn.dense(nn.batch_flatten(nn.global_avg_pool2d({x})), {net.weight(2, channels)}))")
    return net


class SteppingTest(RigTest):
    def control(self):
        np.savez(self.folder / "weights.npz", w=normal(24, 24) / 4)
        return [self.write("control.ir", CONTROL), "--weights=weights.npz", *STREAMING]

    def test_wake_words_on_a_cortex_m7_with_32_kb_of_fast_ram(self):
        net, work = wake_words(), 20000
        model = self.save(net)
        for precision in ["--precision=fp32"], ["--precision=int8", "--input=x.npy"]:
            with self.subTest(precision[0]):
                report = self.build(
                    *model, *precision, "--ram=dtcm=32K", "--ram=sram=256K", f"--step-work={work}", board="m7"
                )
                facts = self.drive([net.sample()])
                self.assert_sound(facts)
                fast, slow = report["banks"]
                self.assertLessEqual(fast["bytes"], 32768)
                self.assertGreater(fast["accesses"], 2 * slow["accesses"])
                self.assertGreater(facts["steps"], report["macs"] / work)
                self.assertLess(self.board.instructions(facts["longest_ticks"]), 5 * work)
                self.assertLess(facts["stepped_ticks"], 1.1 * facts["whole_ticks"])

    def test_banks_and_steps_change_no_bit_of_a_plain_build(self):
        image = [RANDOM.random((1, 1, 8, 8))]
        self.build(*DIGITS, "--precision=fp16", "--reproducible", board="m4")
        plain = self.drive(image)
        report = self.build(
            *DIGITS,
            "--precision=fp16",
            "--reproducible",
            "--ram=a=1K",
            "--ram=B=1500",
            "--ram=c=2K",
            "--step-work=1K",
            "--hooks",
            board="m4",
        )
        facts = self.drive(image)
        self.assert_sound(facts)
        self.assertEqual(facts["whole_hash"], plain["whole_hash"])
        self.assertEqual(
            [bank["name"] for bank in report["banks"] if 1 < bank["bytes"] <= bank["size"]], ["a", "b", "c"]
        )
        self.assertIn("lines", [buffer["role"] for buffer in report["buffers"]])
        kernels = [step["kernel"] for step in report["steps"]]
        for kernel in kernels:
            self.assertGreaterEqual(facts[f"kernel{kernel}"], 2 * kernels.count(kernel))
        self.assertIn('(nn.conv2d)"', self.read("net.h"))

    def test_loops_branches_state_and_lengths(self):
        model = self.control()
        for board, flags in [
            (None, ["--threads=3", "--cpu=x86-64,haswell", "--hooks"]),
            ("m55", ["--ram=a=256", "--ram=b=64K"]),
        ]:
            self.build(*model, *flags, "--step-work=2500", board=board)
            hashes = set()
            for at, length in (1, 6), (5, 1):
                facts = self.drive([normal(3, 4, 24), at, normal(9, 24)], [length], calls=3)
                self.assert_sound(facts)
                self.assertGreater(facts["steps"], 3 * 12 * 24 * 24 / 2500)
                hashes.add(facts["whole_hash"])
            self.assertEqual(len(hashes), 2)

    def test_all_of_it_together_in_other_formats_of_object(self):
        self.assert_refused([*self.control(), "--self-test", "-o", "net.o"], "never end on a made-up sample")
        np.savez(self.folder / "sample.npz", rows=normal(3, 4, 24), at=np.int32(1), more=normal(4, 24))
        flags = [
            *self.control(),
            "--ram=a=256",
            "--ram=b=64K",
            "--step-work=2500",
            "--hooks",
            "--self-test",
            "--input=sample.npz",
            "--weights-out=file.bin",
        ]
        self.build(*flags, *PLATFORMS["wasm"].options.split())
        self.assert_sound(self.drive([normal(3, 4, 24), 1, normal(9, 24)], [4], calls=2, platform=PLATFORMS["wasm"]))
        for target in "wasm32-wasi", "arm64-apple-macos", "x86_64-windows-msvc":
            names = [self.build(*flags, f"--target={target}", f"--name={name}")["code_id"] for name in ("net", "other")]
            self.assertEqual(*names)

    def test_a_job_may_be_refused_fail_or_be_cancelled_at_any_step(self):
        self.build(*self.control(), "--ram=fast=256", "--ram=slow=64K", "--step-work=2500")
        self.execute("c++", *STRICT, "-fsyntax-only", "-xc++", "net.h")
        self.execute("cc", *STRICT, "-std=c99", self.write("main.c", JOBS), "net.o", "-o", "main")
        self.execute("./main")

    def test_long_rows_are_cut_up(self):
        self.write(
            "planes.ir",
            """def @main(%x: Tensor[(3, 2310), float32], %scale: Tensor[(3, 1), float32]) {
                 let %cube = reshape(%x, newshape=[21, 22, 15]);
                 (exp(%x * %scale), max(%x, axis=[0]), sum(reshape(%x, newshape=[2, 5, 693]), axis=[1]),
                  tanh(transpose(%cube)), sum(exp(%cube), axis=[1]), cumsum(%x, axis=0), cumsum(%cube, axis=1)) }""",
        )
        inputs, hashes = [normal(3, 2310), normal(3, 1)], set()
        for flags in [], ["--step-work=1000"]:
            self.build("planes.ir", "--precision=fp32", "--reproducible", *flags)
            facts = self.drive(inputs)
            self.assert_sound(facts)
            hashes.add(facts["whole_hash"])
        self.assertEqual(len(hashes), 1)
        self.assertGreater(facts["steps"], 3 * 2310 * 20 / 1000)

    def test_rows_are_cut_up_along_a_length(self):
        self.write(
            "net.ir",
            """def @main(%x: Tensor[("n", 1), float32], %planes: Tensor[(2, 1, 30), float32]) {
                 let %all = exp(%x * %planes);
                 (max(%all, axis=[1]), sum(sum(%all, axis=[2]), axis=[1])) }""",
        )
        x, planes = normal(7, 1), normal(2, 1, 30)
        np.savez(self.folder / "in.npz", x=x, planes=planes)
        flags = ["--bound=n=12", "--precision=fp32", "--step-work=1000"]
        self.ampc("run", "net.ir", *flags, "--input=in.npz", "-o", "out.npz")
        whole, found = np.exp(x * planes), np.load(self.folder / "out.npz")
        np.testing.assert_allclose(found["output0"].reshape(2, 30), whole.max(1), rtol=1e-5)
        np.testing.assert_allclose(found["output1"].ravel(), whole.sum((1, 2)), rtol=1e-5)

    def test_the_default_precision_narrows_to_fit_the_banks(self):
        model = [*DIGITS, "--cpu=haswell"]
        least = self.ampc(*model, "--precision=fp32", "--ram=a=1", "--emit=plan", status=1).stderr
        size = int(re.search(r"needs (\d+) bytes", least)[1]) - 1
        report = self.build(*model, "--input", SAMPLES, f"--ram=a={size}")
        self.assertLessEqual(report["banks"][0]["bytes"], size)

    def test_a_refusal_names_what_would_do(self):
        model = [*DIGITS, "--precision=fp32", "--cpu=cortex-m4", "--emit=plan"]
        for flags, pattern in [
            (["--ram=fast=1K", "--ram=slow={}"], r"needs (\d+) bytes of slow"),
            (["--step-work={}"], r"least work for a step is (\d+) operations"),
        ]:
            message = self.ampc(*model, *(flag.format(256) for flag in flags), status=1).stderr
            least = int(re.search(pattern, message)[1])
            self.ampc(*model, *(flag.format(least) for flag in flags))

    def test_a_missed_budget_counts_the_state_apart(self):
        row = "Tensor[(64), float32]"
        model = self.write("sum.ir", f"def @main(%x: {row}, %old: {row}) {{ (%old, %old + %x) }}")
        words = [model, "--state=output1=old", "--precision=fp32", "--max-ram=100", "-o", "net.o"]
        self.assert_refused(words, "256 of state, ", " 512 of inputs and outputs")

    def test_the_headers_own_names_come_first(self):
        self.write(
            "net.ir",
            "def @main(%job: float32, %weights: float32, %workspace_a: float32) { %job + %weights + %workspace_a }",
        )
        banks = ["--ram=a=1K", "--ram=t=1K"]  # no tensor's name may end in _t, but a bank's may
        self.build("net.ir", "--precision=fp32", *banks, "--step-work=1K", "--weights-out=file.bin")
        self.assertIn("void *workspace_a, void *workspace_t", self.read("net.h"))
        self.execute("cc", *STRICT, "-std=c99", "-fsyntax-only", "-xc", "net.h")

    def test_bad_usage(self):
        self.write("net.ir", DOUBLE)
        for flags, phrase in [
            ("--ram=32K", "dtcm=32K"),
            ("--ram==32K", "dtcm=32K"),
            ("--ram=a-b=1K", "dtcm=32K"),
            (f"--ram={'a' * 39}=1K", "up to 38"),
            ("--ram=a=0", "64K"),
            ("--ram=a=1K,b=2K", "one bank each time"),
            ("--ram=sram=32K --ram=SRAM=256K", "two banks of RAM are called 'sram'"),
            (" ".join(f"--ram=a{i}=1K" for i in range(9)), "at most 8"),
            ("--step-work=255", "256"),
            ("--step-work=2G", "1G"),
            ("--step-work=1K --offload=dnnl", "each layer whole"),
        ]:
            self.assert_refused(["net.ir", "-o", "net.o", *flags.split()], phrase, status=2)
