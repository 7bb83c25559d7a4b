"""Sums in float16: that Helium and NEON compute what the search judges, and when the search chooses them."""

import json

import numpy as np
from board_test import BoardCase
from command import STRICT
from network import Network, error_of

RULE = {"operands": "fp16", "result": "fp16", "sums": "fp16"}
EVERYWHERE = {"version": 2, "precision": "fp16", "ops": {"nn.conv2d": RULE, "nn.dense": RULE}}

FILTER = """#include <stdio.h>
#include "net.h"
static float x[NET_X_ELEMENTS], y[NET_OUTPUT0_ELEMENTS];
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES];
int main(void) {
    return !fread(x, sizeof x, 1, stdin) || net_run(x, y, workspace) || !fwrite(y, sizeof y, 1, stdout);
}
"""


def awkward_layers():
    """Columns that end in every part of a register, a depthwise layer, and a product of a single row."""
    net, x = Network((1, 3, 6, 7)), "%x"
    for inputs, outputs, side in (3, 21, 3), (21, 28, 1), (28, 3, 1), (3, 19, 3):
        x = net.call(f"nn.relu({net.convolve(x, inputs, outputs, side)})")
    x = net.call(f"nn.conv2d({x}, {net.weight(19, 1, 3, 3)}, groups=19, padding=[1, 1])")
    net.call(f"nn.dense(nn.batch_flatten({x}), {net.weight(43, 19 * 42)})")
    return net


def two_layers():
    """The first has short sums, and the second long ones."""
    net = Network((16, 16))
    net.call(f"nn.dense(nn.relu(nn.dense(%x, {net.weight(2048, 16)})), {net.weight(32, 2048)})")
    return net


class Float16SumsTest(BoardCase):
    def test_helium_and_neon_compute_what_is_imitated(self):
        net = awkward_layers()
        model = [*self.save(net), "--policy", self.write("policy.json", json.dumps(EVERYWHERE))]
        helium = self.run_on("m55", model)
        imitated, in_float32 = self.run_model(model, "--imitate=cortex-m55"), self.run_model(model, "--reproducible")
        report = self.report(model, "--cpu=cortex-a76")
        self.assertEqual(sum("float16 sums" in step["description"] for step in report["steps"]), 6)
        self.execute("aarch64-linux-gnu-gcc", *STRICT, "-static", self.write("main.c", FILTER), "net.o")
        sample = np.load(self.folder / "x.npy").tobytes()
        neon = self.execute("qemu-aarch64", "-cpu", "cortex-a76", "./a.out", input=sample, text=False).stdout
        np.testing.assert_array_equal(np.frombuffer(neon, np.float32), helium)
        self.assertLess(error_of(imitated, helium), error_of(in_float32, helium) / 4)
        self.assertLess(error_of(helium, in_float32), 0.01)

    def test_one_of_two_layers_that_share_their_weights_sums_in_float16(self):
        net = Network((7, 44))
        weights = net.weight(44, 44)
        net.call(f"nn.dense({net.call(f'nn.dense(%x, {weights})')}, {weights})")
        policy = {"version": 2, "precision": "fp16", "nodes": {"%0": RULE}}
        model = [*self.save(net), "--policy", self.write("policy.json", json.dumps(policy))]
        helium = self.run_on("m55", model)
        self.assertEqual(self.read("net.json").count("vfma.f16"), 1)
        self.assertLess(json.loads(self.read("net.json"))["weight_bytes"], 1.1 * 44 * 44 * 2)
        imitated, in_float32 = self.run_model(model, "--imitate=cortex-m55"), self.run_model(model, "--reproducible")
        self.assertLess(error_of(imitated, helium), error_of(in_float32, helium) / 4)

    def test_the_imitation_is_numpys_float16(self):
        net = Network((1, 300))
        net.call(f"nn.dense(%x, {net.weight(9, 300)})")
        sums = np.zeros(9, np.float16)
        for value, weights in zip(np.float16(net.sample()[0]), np.float16(net.weights["w0"].T), strict=True):
            sums = (sums + np.float64(value) * weights.astype(np.float64)).astype(np.float16)
        model = [*self.save(net), "--policy", self.write("policy.json", json.dumps(EVERYWHERE))]
        np.testing.assert_array_equal(self.run_model(model, "--imitate=cortex-m55"), sums)
        self.assertFalse(np.array_equal(self.run_model(model, "--imitate=cortex-m4"), sums))

    def tune(self, net, samples, *flags):
        """The nodes that sum in float16."""
        model = self.save(net)
        np.save(self.folder / "samples.npy", np.float32(samples))
        self.ampc("tune", *model, "--input=samples.npy", *flags, "-o", "policy.json")
        rules = json.loads(self.read("policy.json"))["nodes"]
        return [node for node, rule in rules.items() if isinstance(rule, dict) and rule.get("sums") == "fp16"]

    def test_the_bound_decides_and_holds_on_the_board(self):
        net, samples = two_layers(), np.random.default_rng(0).uniform(-1, 1, (8, 16, 16))
        self.assertEqual(len(self.tune(net, samples, "--cpu=cortex-m55", "--precision=fp16", "--max-error=0.02")), 2)
        self.assertEqual(self.tune(net, samples, "--cpu=cortex-m4", "--precision=fp16", "--max-error=0.02"), [])
        for flags in ["--cpu=cortex-a76"], ["--cpu=cortex-m55", "--precision=fp16"], ["--cpu=cortex-m55"]:
            with self.subTest(flags):
                self.assertEqual(len(self.tune(net, samples, *flags, "--max-error=0.002")), 1)
        model = self.save(net)
        found = self.run_on("m55", model, "--policy=policy.json")
        self.assertIn("vfma.f16", self.read("net.json"))
        self.assertLess(error_of(found, self.run_model(model, "--precision=fp32")), 0.002)
        self.assertNotIn("float16 sums", json.dumps(self.report(model, "--cpu=cortex-m55", "--input=samples.npy")))

    def test_a_convolution_keeps_winograds_form(self):
        net = Network((1, 32, 16, 16))
        wide = net.call(f"nn.conv2d(%x, {net.weight(32, 32, 5, 5)}, padding=[2, 2])")
        net.call(f"nn.conv2d({wide}, {net.weight(32, 32, 5, 5)}, strides=[2, 2])")
        chosen = self.tune(net, net.sample(), "--cpu=cortex-a76", "--precision=fp16", "--max-error=0.05")
        self.assertEqual(chosen, ["%1"])

    def test_a_sum_that_comes_near_overflow_on_its_way_stays_float32(self):
        """The first half of each sum reaches 1024 times the scale, and the second cancels nearly all of that."""
        net = Network((8, 128))
        net.call(f"nn.dense(%x, {net.weight(16, 128)})")
        net.weights["w0"][:] = np.repeat([16, -15], 64)
        for scale, wanted in (1, 1), (32, 0), (128, 0):
            samples = np.full((2, 8, 128), scale)
            chosen = self.tune(net, samples, "--cpu=cortex-m55", "--precision=fp16", "--max-error=0.05")
            self.assertEqual(len(chosen), wanted, scale)

    def test_a_policy_must_give_such_sums_their_operands(self):
        model = self.save(two_layers())
        for rule, phrase in ({"sums": "fp16"}, "its operands are fp16"), ({"sums": "bf16"}, '"fp16" or "fp32"'):
            policy = self.write("policy.json", json.dumps({"version": 2, "ops": {"nn.dense": rule}}))
            self.assert_refused([*model, "--policy", policy, "-o", "net.o"], phrase)
