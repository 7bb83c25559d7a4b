"""One object for a list of CPUs: which variant runs on which machine, what it computes, and what it shares."""

import json
import platform
import re
import unittest

import numpy as np
from command import STRICT
from network import NetworkTest, error_of
from scaled_weights_test import ROWS, CodedNetwork

# It says which variant ran, or "none", and writes the output, which threads must not change.
CALLER = """#include <stdio.h>
#include <string.h>
#include "net.h"
static float x[NET_X_ELEMENTS], y[2][NET_OUTPUT0_ELEMENTS];
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES];
static void backwards(void *pool, void (*task)(void *, int), void *argument, int count) {
    while (count-- && !pool) task(argument, count);
}
int main(void) {
    static const char *const names[] = NET_VARIANTS;
    if (!fread(x, sizeof x, 1, stdin) || net_run(x, 0, workspace) == NET_OK) return 1;
    int variant = net_variant(), wanted = variant < 0 ? NET_UNSUPPORTED_CPU : NET_OK;
    if (net_run(x, y[0], workspace) != wanted || net_run_parallel(x, y[1], workspace, backwards, 0) != wanted) return 2;
    fputs(variant < 0 ? "none" : names[variant], stderr);
    return memcmp(y[0], y[1], sizeof y[0]) || !fwrite(y[0], sizeof y[0], 1, stdout);
}
"""

# Each call appends rows to a cache and adds to a sum. It goes on from the state on its input, if there is one.
STATEFUL = """def @main(%x: Tensor[(?, 24), float32], %past.rows: Tensor[(?, 40), float32],
          %past.sum: Tensor[(40), float32], %w, output_tensor_names=["y", "next.rows", "next.sum"]) {
  %0 = concatenate((%past.rows, nn.dense(%x, %w)));
  %1 = %past.sum + sum(%0, axis=[0]);
  (%1 * 1f, %0, %1)
}"""
STEPPER = """#include <stdio.h>
#include "net.h"
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES], state[NET_STATE_BYTES];
int main(void) {
    float x[NET_X_ELEMENTS], y[NET_Y_ELEMENTS];
    for (int i = 0; i < NET_X_ELEMENTS; i++) x[i] = 1;
    if (!fread(state, sizeof state, 1, stdin) && net_reset(state) != NET_OK) return 1;
    if (net_run(x, y, NET_N_MAX + 1, state, workspace) != NET_BAD_LENGTH) return 2;
    if (net_run(x, y, 3, state, workspace) != NET_OK || net_run(x, y, 1, state, workspace) != NET_OK) return 3;
    fprintf(stderr, "%d %g", net_variant(), y[39]);
    return !fwrite(state, sizeof state, 1, stdout);
}
"""

X86_64 = "haswell,znver4,x86-64-v2,skylake-avx512"
X86_64_MACHINES = {"max": "haswell", "Haswell,-fma": "x86-64-v2", "qemu64": "none"}
AARCH64 = "cortex-a76,cortex-a72,neoverse-n2"
AARCH64_MACHINES = {"max": "neoverse-n2", "neoverse-n1": "cortex-a76", "cortex-a53": "cortex-a72"}


def float_layers():
    """Winograd's form, short last panels, a lone row, and a table that is also multiplied by."""
    net = CodedNetwork((1, 32, 12, 12))
    image = net.call(f"nn.relu(nn.conv2d(%x, {net.weight(32, 32, 1, 1)}))")
    net.keep(f"nn.conv2d({image}, {net.weight(64, 32, 3, 3)}, padding=[1, 1])")
    net.keep(f"nn.conv2d({image}, {net.weight(156, 32, 3, 3)}, strides=[3, 3])")
    row = net.call("reshape(strided_slice(%x, begin=[0], end=[2], axes=[1]), newshape=[1, -1])")
    net.keep(f"nn.dense({row}, {net.weight(200, 288)})")
    table = net.weight(203, 46)
    net.keep(f"nn.dense(take({table}, {ROWS}, axis=0), {table})")
    return net


def integer_layers():
    net = CodedNetwork((9, 128))
    net.keep(f"nn.dense(%x, {net.coded(150, 128)})")
    net.keep(f"nn.dense(%x, {net.coded(150, 128, bits=4, axis=1, block=32, zeros=True, halves=True)})")
    weights = net.constant(net.random.integers(-128, 128, (150, 128)).astype(np.int8))
    net.keep(f'cast(nn.dense(cast(%x * 20f, dtype="int8"), {weights}, out_dtype="int32"), dtype="float32") * 0.0001f')
    return net


class VariantsTest(NetworkTest):
    def link(self, architecture, source):
        self.assertEqual(self.execute("nm", "-u", "net.o").stdout, "")
        self.execute(f"{architecture}-linux-gnu-gcc", *STRICT, "-static", self.write("main.c", source), "net.o")

    def run_on(self, architecture, machine, data):
        """QEMU's own warnings come before the program's last line."""
        done = self.execute(f"qemu-{architecture}", "-cpu", machine, "./a.out", input=data, text=False)
        return done.stderr.decode().splitlines()[-1], done.stdout

    def check_machines(self, net, architecture, cpus, machines, precision, tolerance):
        """Returns how many copies of the weights the object has."""
        model, expected = self.save(net), self.expected(net)
        flags = ["--precision", precision, "--threads", "2"]
        one_copy = self.report(model, "--cpu", cpus.split(",")[0], *flags)["weight_bytes"]
        report = self.report(model, "--cpu", cpus, *flags)
        self.link(architecture, CALLER)
        for machine, wanted in machines.items():
            with self.subTest(precision=precision, machine=machine):
                variant, output = self.run_on(architecture, machine, net.sample().tobytes())
                self.assertEqual(variant, wanted)
                if variant != "none":
                    self.assertLess(error_of(np.frombuffer(output, np.float32), expected), tolerance)
        if architecture == platform.machine():  # QEMU has no AVX-512
            done = self.execute("./a.out", input=net.sample().tobytes(), text=False)
            self.assertLess(error_of(np.frombuffer(done.stdout, np.float32), expected), tolerance)
        return report["weight_bytes"] / one_copy

    def test_vectors_of_three_lengths_read_one_copy(self):
        for precision, tolerance in ("fp32", 1e-5), ("bf16", 1e-2):
            copies = self.check_machines(float_layers(), "x86_64", X86_64, X86_64_MACHINES, precision, tolerance)
            self.assertLess(copies, 1.3)

    def test_integer_weights_are_stored_once_for_each_kind_of_instruction(self):
        cpus, machines = "haswell,cascadelake,skylake-avx512,alderlake", {"max": "haswell"}
        self.assertLess(self.check_machines(integer_layers(), "x86_64", cpus, machines, "fp32", 1e-2), 1.9)

    def test_the_plan_lists_the_copy_that_each_variant_reads(self):
        net = CodedNetwork((1, 24, 8, 8))
        net.keep(f"nn.conv2d(%x, {net.weight(24, 1, 3, 3)}, groups=24)")
        plan = self.ampc(*self.save(net), "--precision=fp32", "--cpu=haswell,x86-64", "--emit=plan").stdout
        places = [re.findall(r"at byte (\d+): ", variant) for variant in plan.split("\nvariant 1: ")]
        self.assertEqual([[int(place) > 0 for place in own] for own in places], [[False], [True]])

    def test_aarch64(self):
        self.assertLess(self.check_machines(float_layers(), "aarch64", AARCH64, AARCH64_MACHINES, "fp16", 2e-3), 1.1)
        self.check_machines(integer_layers(), "aarch64", AARCH64, AARCH64_MACHINES, "fp32", 1e-2)

    def test_a_state_moves_from_one_variant_to_another(self):
        np.savez(self.folder / "w.npz", w=np.ones((40, 24), np.float32))
        self.ampc(self.write("net.ir", STATEFUL), "--weights=w.npz", "--shape=x=n,24", "--shape=past.rows=kept,40",
                  "--bound=n=5", "--bound=kept=20", "--state=next.rows=past.rows", "--state=next.sum=past.sum",
                  "--precision=fp32", "--cpu=x86-64,haswell,znver4", "-o", "net.o")
        self.link("x86_64", STEPPER)
        state = b""
        for machine, wanted in ("max", "1 168"), ("qemu64", "2 528"), ("max", "1 1080"):
            said, state = self.run_on("x86_64", machine, state)
            self.assertEqual(said, wanted)

    def small_model(self):
        net = CodedNetwork((1, 8, 40, 40))
        net.keep(f"nn.global_avg_pool2d(nn.relu({net.convolve(net.convolve('%x', 8, 16, 3), 16, 16, 3)}))")
        return [*self.save(net), "--precision", "fp32"]

    def test_the_order_of_the_list_makes_no_difference(self):
        objects = set()
        for cpus in "x86-64,haswell", "Haswell, x86-64,haswell,":
            self.ampc(*self.small_model(), "--cpu", cpus, "-o", "net.o")
            objects.add((self.folder / "net.o").read_bytes() + (self.folder / "net.h").read_bytes())
        self.assertEqual(len(objects), 1)
        self.assertIn('NET_VARIANTS {"haswell", "x86-64"}', self.read("net.h"))

    def test_a_list_that_leaves_one_variant_keeps_its_interface(self):
        said = self.ampc(*self.small_model(), "--cpu=znver3,haswell", "--threads=2", "-o", "net.o").stderr
        self.assertIn("znver3 gets the code for haswell", said)
        self.link("x86_64", CALLER)
        for machine, wanted in ("max", "haswell"), ("qemu64", "none"):
            self.assertEqual(self.run_on("x86_64", machine, np.load(self.folder / "x.npy").tobytes())[0], wanted)

    @unittest.skipUnless(platform.machine() == "x86_64", "needs an x86-64")
    def test_this_machine_may_be_in_the_list(self):
        variants = self.report(self.small_model(), "--cpu=x86-64,native")["variants"]
        self.assertEqual([variant["cpu"] for variant in variants], ["native", "x86-64"])

    def test_the_budgets_hold_for_the_whole_object(self):
        model = [*self.small_model(), "--cpu", "x86-64,haswell"]
        free = self.report(model)
        ram, flash = free["ram_bytes"] // 2, free["flash_bytes"] - 1
        self.assertLessEqual(self.report(model, f"--max-flash={flash}")["flash_bytes"], flash)
        tight = self.report(model, f"--max-ram={ram}")
        self.assertLessEqual(tight["ram_bytes"], ram)
        self.assertEqual([variant["cpu"] for variant in tight["variants"]], ["haswell", "x86-64"])
        self.assertEqual(max(variant["workspace_bytes"] for variant in tight["variants"]), tight["workspace_bytes"])

    def test_the_error_is_that_of_the_worst_variant(self):
        """Only the newer of these CPUs sums in float16."""
        self.write("policy.json", '{"version": 2, "ops": {"nn.dense": {"operands": "fp16", "sums": "fp16"}}}')
        net = CodedNetwork((1, 200))
        net.keep(f"nn.dense(%x, {net.weight(8, 200)})")
        model = [*self.save(net), "--precision=fp32", "--policy=policy.json", "--input=x.npy"]
        older, newer, both = (json.loads(self.ampc("compare", *model, "--json", "--cpu", cpus).stdout)["error"]
                              for cpus in ("cortex-a72", "cortex-a76", "cortex-a72,cortex-a76"))
        self.assertNotEqual(older, newer)
        self.assertEqual(both, max(older, newer))
        between = f"--max-error={(older + newer) / 2}"
        self.assert_refused([*model, "--cpu=cortex-a72,cortex-a76", between, "-o", "net.o"],
                            "times --max-error", "the variant for cortex-a7")

    @unittest.skipUnless(platform.machine() == "x86_64", "needs an x86-64")
    def test_bench_times_the_variant_that_runs_here(self):
        timed = self.ampc("bench", *self.small_model(), "--cpu=x86-64,x86-64-v2", "--repeats=1", "--json").stdout
        self.assertRegex(json.loads(timed)["target"], r"^x86-64-v2 \(")

    def test_lists_that_make_no_object_are_refused(self):
        for flags, phrase in [
            (["--cpu=haswell,cortex-a72"], "cannot hold code for both"),
            (["--cpu=cortex-m4,cortex-m55"], "needs an operating system"),
            (["--cpu=haswell,skylak"], "did you mean 'skylake'"),
            (["--cpu=,"], "names no CPU"),
            (["--cpu=" + "haswell," * 17], "at most 16"),
            (["--cpu=cortex-a72,cortex-a76+strict-align"], "cannot be asked"),
            (["--cpu=cortex-a72,cortex-a76", "--target=aarch64-freebsd"], "cannot ask"),
            (["--cpu=haswell,x86-64", "--offload=dnnl"], "takes one CPU"),
        ]:
            self.assert_refused([*self.small_model(), *flags, "-o", "net.o"], phrase)
