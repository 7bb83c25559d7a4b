"""Shapes that would leave lanes idle: few columns, a short last axis, long windows and channels in planes."""

import numpy as np
from network import Network, NetworkTest, error_of

# Channels and columns of each group, groups, the window, and other attributes.
LAYERS = [
    (1, 1, 1, (3, 3), "padding=[1, 1]"),
    (1, 3, 1, (2, 5), "dilation=[2, 3]"),
    (1, 1, 1, (1, 33), "strides=[1, 2], padding=[0, 16]"),
    (1, 1, 2, (1, 48), ""),
    (8, 1, 1, (5, 5), "padding=[2, 2]"),
    (33, 2, 1, (3, 3), "dilation=[1, 2]"),
    (9, 8, 1, (3, 7), "strides=[2, 3], padding=[1, 3]"),
    (40, 24, 1, (1, 1), ""),
    (4, 4, 9, (3, 3), "padding=[1, 1]"),
    (2, 2, 16, (3, 3), "strides=[2, 2], padding=[1, 1]"),
    (3, 3, 11, (3, 2), "dilation=[2, 2]"),
    (2, 4, 5, (3, 3), "padding=[1, 1]"),
    (2, 1, 17, (3, 3), "padding=[1, 1]"),
    (2, 3, 7, (1, 5), ""),
    (32, 1, 1, (7, 3), "padding=[3, 1]"),
    (4, 2, 1, (3, 5), "padding=[1, 2]"),
    (16, 3, 1, (1, 1), ""),
]


def network(layers):
    net, results = Network((2, 9, 53, 40)), []
    for channels, columns, groups, window, attributes in layers:
        x = net.call(f"strided_slice(%x, begin=[0], end=[{channels * groups}], strides=[1], axes=[3])")
        weights = net.weight(groups * columns, channels, *window)
        x = net.call(f'nn.conv2d({x}, {weights}, groups={groups}, data_layout="NHWC"{attributes and ", "}{attributes})')
        x = net.call(f"nn.relu({x} * {net.weight(groups * columns, mean=1)} + {net.weight(groups * columns)})")
        results.append(net.call(f"reshape({x}, newshape=[-1])"))
    net.call(f"concatenate(({', '.join(results)},))")
    return net


class NarrowTest(NetworkTest):
    def test_every_form_is_right(self):
        net = network(LAYERS)
        model, expected = self.save(net), self.expected(net)
        for cpu, precision, threads in ("skylake-avx512", "fp32", 1), ("haswell", "bf16", 3), ("cortex-a72", "fp16", 1):
            with self.subTest(cpu):
                found = self.run_model(model, "--imitate", cpu, "--precision", precision, "--threads", threads)
                self.assertLess(error_of(found, expected), 1e-6 if precision == "fp32" else 1e-2)

    def test_no_lanes_are_left_idle(self):
        steps = self.report(self.save(network(LAYERS)), "--cpu", "skylake-avx512", "--precision", "fp32")["steps"]
        layers = [step["description"] for step in steps if step["macs"]]
        self.assertEqual([layer.split()[0] for layer in layers], ["narrow"] * len(LAYERS), layers)
        self.assertEqual({layer.split()[-1] for layer in layers}, {"lane", "position", "column", "group"})

    def test_small_groups_store_no_padding(self):
        model = self.save(network([(4, 4, 8, (3, 3), "")]))
        report = self.report(model, "--cpu", "skylake-avx512", "--precision", "fp32")
        self.assertEqual(report["weight_bytes"], (32 * 4 * 3 * 3 + 32) * 4)

    def test_a_last_group_that_is_alone_is_read_from_planes(self):
        net = Network((1, 36, 4, 40))
        net.call(f"nn.conv2d(%x, {net.weight(36, 4, 3, 3)}, groups=9, padding=[1, 1])")
        model, flags = self.save(net), ["--precision", "fp32", "--imitate", "haswell"]
        self.assertIn("lanes to a group", self.report(model, *flags)["steps"][0]["description"])
        self.assertLess(error_of(self.run_model(model, *flags), self.expected(net)), 1e-6)

    def test_vectors_avoid_a_short_axis(self):
        net = Network((3, 100, 3))
        sums = net.call("sum(%x * %x, axis=[2])")
        pairs = net.call("tanh(strided_slice(%x, begin=[1], end=[3], strides=[1], axes=[2]))")
        net.call(f"concatenate((reshape({sums}, newshape=[-1]), reshape({pairs}, newshape=[-1])))")
        model, flags = self.save(net), ["--precision", "fp32", "--imitate", "haswell"]
        steps = [step["description"] for step in self.report(model, *flags)["steps"]]
        self.assertLessEqual({"map (300, 2)", "reduce (2, 1, 150)"}, set(steps))
        self.assertLess(error_of(self.run_model(model, *flags), self.expected(net)), 1e-6)

    def test_few_channels_lie_abreast(self):
        net = Network((2, 5, 43, 3))
        y = net.call(f'nn.conv2d(%x, {net.weight(3, 1, 3, 3)}, groups=3, padding=[1, 1], data_layout="NHWC")')
        y = net.call(f'nn.max_pool2d(tanh({y} + {net.weight(3)}), pool_size=[2, 3], padding=[0, 1], layout="NHWC")')
        y = net.call(f"sigmoid(reverse({y}, axis=2) * {net.weight(3, mean=1)})")
        z = net.call(f"tanh(%x * {net.weight(3, mean=1)} + cumsum({net.weight(43, 1)}, axis=0))")
        net.call(f"concatenate((reshape({y}, newshape=[-1]), reshape({z}, newshape=[-1])))")
        model, expected = self.save(net), self.expected(net)
        plan = self.ampc(*model, "--cpu", "skylake-avx512", "--precision", "fp32", "--emit", "plan").stdout
        self.assertEqual((plan.count("5 abreast"), plan.count("5 positions abreast")), (2, 2), plan)
        for cpu, precision in ("skylake-avx512", "fp32"), ("haswell", "fp16"):
            found = self.run_model(model, "--imitate", cpu, "--precision", precision)
            self.assertLess(error_of(found, expected), 1e-6 if precision == "fp32" else 1e-2)
        wide, plain = (self.run_model(model, "--imitate", cpu, "--precision", "bf16", "--reproducible")
                       for cpu in ("skylake-avx512", "cortex-m4"))
        np.testing.assert_array_equal(wide, plain)

    def test_long_and_dilated_windows_are_tiled(self):
        net = Network((1, 20, 7, 45))
        y = net.call(f"nn.conv2d(%x, {net.weight(20, 1, 1, 31)}, groups=20, padding=[0, 30, 0, 0])")
        y = net.call(f"nn.conv2d({y}, {net.weight(20, 1, 3, 3)}, groups=20, padding=[2, 12], dilation=[2, 12])")
        y = net.call(f"nn.max_pool2d({y}, pool_size=[3, 13], padding=[1, 6])")
        net.call(f"nn.conv2d({y}, {net.weight(20, 1, 2, 9)}, groups=20, padding=[0, 4], strides=[1, 2])")
        model = self.save(net)
        steps = [step["description"] for step in self.report(model, "--cpu", "haswell", "--precision", "fp32")["steps"]]
        self.assertEqual(sum(step.startswith("window") and "tile 1x1" not in step for step in steps), 4, steps)
        self.assertLess(error_of(self.run_model(model, "--precision", "fp32"), self.expected(net)), 1e-6)

    def test_a_long_window_on_one_line_may_join_a_chain(self):
        net = Network((1, 16, 1, 1000))
        net.call(f"nn.max_pool2d(nn.conv2d(%x, {net.weight(16, 16, 1, 3)}), pool_size=[1, 15])")
        report = self.report(self.save(net), "--cpu", "haswell", "--precision", "fp32", "--max-ram", "150K")
        self.assertLess(report["workspace_bytes"], 16 * 998 * 4 // 2)

    def test_a_softmax_over_a_few_planes_keeps_no_whole_tensor_if_memory_is_short(self):
        net = Network((1, 5, 96, 80))
        net.call(f"nn.softmax(nn.conv2d(%x, {net.weight(6, 5, 3, 3)}, padding=[1, 1]), axis=1)")
        model, flags = self.save(net), ["--precision", "fp32", "--max-ram", str(11 * 96 * 80 * 4 + 90000)]
        self.assertLess(error_of(self.run_model(model, *flags), self.expected(net)), 1e-6)

    def test_planes_are_transposed_in_patches(self):
        for last, flags in ("nn.relu(%1)", ["bf16"]), ("nn.softmax(%1, axis=1)", ["fp32", "--threads", "3"]):
            net = Network((2, 12, 19, 23))
            net.call(f"nn.conv2d({net.call('tanh(%x)')}, {net.weight(21, 12, 3, 3)}, padding=[1, 1])")
            net.call(last)
            model = self.save(net)
            plan = self.ampc(*model, "--cpu", "haswell", "--precision", *flags, "--emit", "plan").stdout
            self.assertEqual(plan.count("transposed to lie along"), 2, plan)
            found = self.run_model(model, "--precision", *flags)
            self.assertLess(error_of(found, self.expected(net)), 1e-6 if "fp32" in flags else 1e-2)

    def test_a_depthwise_transposed_layer_keeps_its_channels_together(self):
        net = Network((2, 5, 6, 9))
        weights = net.weight(9, 1, 4, 3)
        net.call(f'nn.conv2d_transpose(%x, {weights}, groups=9, strides=[2, 3], padding=[1, 0], data_layout="NHWC")')
        model, expected = self.save(net), np.zeros((2, 12, 18, 9))
        for (row, column), _ in np.ndenumerate(net.weights["w0"][0, 0]):
            expected[:, row:row + 10:2, column::3] += net.sample() * net.weights["w0"][:, 0, row, column]
        steps = [step["description"] for step in self.report(model, "--cpu", "haswell", "--precision", "fp32")["steps"]]
        self.assertEqual(steps[0], "map (60, 6, 9)")
        self.assertLess(error_of(self.run_model(model, "--precision", "fp32"), expected[:, 1:-1].ravel()), 1e-6)

    def test_threads_share_the_one_line_of_a_window(self):
        net = Network((1, 333, 40))
        net.call(f'nn.conv1d(%x, {net.weight(40, 1, 15)}, groups=40, padding=[7, 7], data_layout="NWC")')
        model, flags = self.save(net), ["--precision", "fp32", "--imitate", "haswell", "--threads", "3"]
        self.assertIn("3 units on 3 workers", self.ampc(*model, *flags, "--emit", "plan").stdout)
        self.assertLess(error_of(self.run_model(model, *flags), self.expected(net)), 1e-6)

    def test_threads_share_a_resize_that_transposes(self):
        net = Network((1, 6, 9, 21))
        y = net.call('image.resize2d(%x, size=[45, 70], layout="NHWC")')
        net.call(f"transpose({y}, axes=[0, 3, 1, 2])")
        model, flags = self.save(net), ["--precision", "fp32", "--imitate", "haswell", "--threads", "3"]
        self.assertIn("9 units on 3 workers\n    tile: 8 vectors along i0, transposed",
                      self.ampc(*model, *flags, "--emit", "plan").stdout)
        self.assertLess(error_of(self.run_model(model, *flags), self.expected(net)), 1e-6)

    def test_a_nan_reaches_only_the_outputs_that_read_it(self):
        net = network(LAYERS)
        model, x = self.save(net), net.sample()
        x[1, 4, 20, 0] = x[0, 0, 52, 5] = np.nan
        np.save(self.folder / "x.npy", x)
        expected = self.reference("net.ir", {"x": x, **net.weights})
        np.testing.assert_array_equal(np.isnan(self.run_model(model, "--precision", "fp32")), np.isnan(expected))
