"""The workspace: its size, and budgets that chains of layers have to meet."""

import itertools
import re

import numpy as np
from network import Network, NetworkTest, error_of

FIRMWARE = ["--cpu", "cortex-m4", "--precision", "fp16"]


def residual_network():
    net = Network((1, 2, 40, 24))
    x = net.call(f"nn.relu({net.convolve('%x', 2, 12, 3)})")
    x = net.call(f"nn.relu({net.convolve(net.convolve(x, 12, 12, 3), 12, 12, 3)} + {x})")
    x = net.call(f"nn.max_pool2d({x}, pool_size=[3, 3], strides=[2, 2], padding=[1, 1])")
    net.call(f"nn.global_avg_pool2d({net.convolve(x, 12, 32, 1)})")
    return net


class PlanTest(NetworkTest):
    def least_ram(self, model):
        message = self.ampc(*model, "--max-ram", "1K", "-o", "net.o", status=1).stderr
        self.assertRegex(message, r"bytes are the \w+ of %\d+ \(nn\.")
        return int(re.search(r"least RAM that would do is (\d+)", message).group(1))

    def test_live_buffers_never_overlap(self):
        model = self.save(residual_network())
        for budget in [], ["--max-ram", "32K"]:
            report = self.report(model, *FIRMWARE, *budget)
            self.assertGreater(len(report["buffers"]), 4)
            for a, b in itertools.combinations(report["buffers"], 2):
                if a["first_step"] <= b["last_step"] and b["first_step"] <= a["last_step"]:
                    self.assertTrue(a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"])

    def test_a_bottleneck_leaves_no_gap(self):
        net, x, widths = Network((1, 64)), "%x", [64, 128, 128, 8, 128, 128, 64]
        for inputs, outputs in itertools.pairwise(widths):
            x = net.call(f"nn.relu(nn.dense({x}, {net.weight(outputs, inputs)}))")
        two_layers_and_one_widened = 2 * 128 * 2 + 128 * 4
        self.assertEqual(self.report(self.save(net), *FIRMWARE)["workspace_bytes"], two_layers_and_one_widened)

    def test_chains_meet_a_budget_with_the_same_work_and_bits(self):
        model = self.save(residual_network())
        whole = self.report(model, *FIRMWARE)
        budget = whole["ram_bytes"] // 3
        chained = self.report(model, *FIRMWARE, "--max-ram", budget)
        self.assertLessEqual(chained["ram_bytes"], budget)
        self.assertIn("lines", {buffer["role"] for buffer in chained["buffers"]})
        self.assertAlmostEqual(sum(step["macs"] for step in chained["steps"]) / whole["macs"], 1, places=3)
        flags = ["--precision", "fp16", "--reproducible", "--imitate", "cortex-m4"]
        np.testing.assert_array_equal(self.run_model(model, *flags), self.run_model(model, *flags, "--max-ram", budget))

    def test_a_large_batch_runs_a_sample_at_a_time(self):
        def network(batch):
            net = Network((batch, 4, 60, 60))
            x = net.call(f"nn.relu({net.convolve('%x', 4, 32, 1)})")
            wide = net.call(f"concatenate(({net.convolve(x, 32, 32, 1)} + {x}, {net.convolve(x, 32, 8, 1)}), axis=1)")
            x = net.call(f"nn.max_pool2d({wide}, pool_size=[6, 6], strides=[6, 6])")
            net.call(f"nn.dense(nn.batch_flatten({x}), {net.weight(50, 4000)})")
            return net

        one = self.report(self.save(network(1)), "--precision", "fp32")
        model = self.save(network(5))
        five = self.report(model, "--precision", "fp32")
        self.assertLess(five["workspace_bytes"], 1.5 * one["workspace_bytes"])
        self.assertEqual(five["macs"], 5 * one["macs"])
        self.assertEqual(sum("1x4000" in step["description"] for step in five["steps"]), 1)  # its weights are read once
        self.assertLess(error_of(self.run_model(model, "--precision", "fp32"), self.expected(network(5))), 1e-5)

    def test_large_layers_take_turns_in_the_cache(self):
        def network(batch):
            net = Network((batch, 2, 90, 70))
            narrow = net.convolve("%x", 2, 4, 1)
            x = net.call(f"nn.relu({net.convolve(narrow, 4, 48, 1)})")
            x = net.call(f"nn.conv2d({x}, {net.weight(48, 1, 3, 3)}, groups=48, padding=[1, 1])")
            net.call(f"nn.global_avg_pool2d({net.convolve(x, 48, 4, 1)} + {narrow})")
            return net

        flags = ["--precision", "fp32", "--imitate", "haswell"]
        for batch, threads, whole_tensors in (1, 1, 0.5), (3, 2, 1.5):  # threads make short bands too costly
            model = self.save(network(batch))
            report = self.report(model, *flags, "--threads", threads)
            self.assertIn("lines", {buffer["role"] for buffer in report["buffers"]})
            self.assertLess(report["workspace_bytes"], 90 * 70 * 48 * 4 * whole_tensors)
            found = self.run_model(model, *flags, "--threads", threads)
            self.assertLess(error_of(found, self.expected(network(batch))), 1e-5)

    def test_turns_in_the_cache_leave_a_residual_to_be_added_in_place(self):
        net = Network((1, 2, 56, 56))
        x = net.convolve("%x", 2, 256, 1)
        for _ in range(3):
            inner = net.call(f"nn.relu({net.convolve(x, 256, 64, 1)})")
            x = net.call(f"nn.relu({net.convolve(inner, 64, 256, 1)} + {x})")
        net.convolve(net.call(f"reverse({x}, axis=2)"), 256, 2, 1)
        report = self.report(self.save(net), "--precision", "fp32", "--cpu", "icelake-server")
        self.assertLess(report["workspace_bytes"], 1.5 * 56 * 56 * 256 * 4)

    def test_a_missed_budget_names_one_that_holds(self):
        model = self.save(residual_network())
        least = self.least_ram([*model, *FIRMWARE])
        self.assertLessEqual(self.report(model, *FIRMWARE, "--max-ram", least)["ram_bytes"], least)

    def test_the_least_ram_is_no_more_than_the_default_takes(self):
        net = Network((8, 1, 64, 64))
        x = net.convolve("%x", 1, 8, 1)
        for _ in range(40):  # more layers than a chain holds, while a stretch of samples has no limit
            x = net.call(f"nn.avg_pool2d({x}, pool_size=[3, 3], padding=[1, 1])")
        net.call(f"nn.global_avg_pool2d({x})")
        model = [*self.save(net), "--cpu", "haswell", "--precision", "fp32"]
        self.assertLessEqual(self.least_ram(model), self.report(model)["ram_bytes"])

    def test_flash_is_held_to_the_byte(self):
        model = self.save(residual_network())
        flash = self.report(model, *FIRMWARE)["flash_bytes"]
        self.report(model, *FIRMWARE, "--max-flash", flash)
        self.assert_refused([*model, *FIRMWARE, "--max-flash", flash - 1, "-o", "net.o"], "1 over --max-flash")
