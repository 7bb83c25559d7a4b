"""Which kernels a model becomes: updates that write only their rows, and kernels with several sums and stores."""

import numpy as np
from network import NetworkTest

RANDOM = np.random.default_rng(0)


class FusionTest(NetworkTest):
    def check(self, body, inputs, expected, kinds, *flags):
        """The body of a function of these inputs gives these outputs, with these kinds of kernel.
        Kernels of one element, which prepare and check an index, do not count."""
        parameters = ", ".join(f"%{name}: Tensor[{value.shape}, {value.dtype}]" for name, value in inputs.items())
        model = [self.write("net.ir", f"def @main({parameters}) {{ {body} }}"), "--precision", "fp32", *flags]
        np.savez(self.folder / "inputs.npz", **inputs)
        self.ampc("run", *model, "--input", "inputs.npz", "-o", "outputs.npz")
        with np.load(self.folder / "outputs.npz") as outputs:
            for found, wanted in zip(outputs.values(), expected, strict=True):
                np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=2e-6)
        steps = [step["description"] for step in self.report(model)["steps"]]
        self.assertEqual([step.split()[0] for step in steps if step != "map (1)"], kinds.split(), steps)


def with_row(x, index, row):
    x = x.copy()
    x[index] = row
    return x


class InPlaceTest(FusionTest):
    X, ROW = RANDOM.standard_normal((50, 37), np.float32), RANDOM.standard_normal((1, 37), np.float32)
    INPUTS = {"x": X, "i": np.array([[7]]), "row": ROW}

    def test_an_input_is_copied_once(self):
        for dtype in np.float32, np.float16:
            inputs = {**self.INPUTS, "x": self.X.astype(dtype), "row": self.ROW.astype(dtype)}
            self.check("scatter_nd(%x, %i, %row)", inputs, [with_row(inputs["x"], 7, inputs["row"])], "map scatter")

    def test_a_dead_value_is_not_copied(self):
        body = "let %a = scatter_nd(%x * 2f, %i, %row); scatter_nd(%a, %i + 1i64, gather_nd(%a, %i - 1i64))"
        expected = with_row(with_row(self.X * 2, 7, self.ROW), 8, self.X[6] * 2)
        self.check(body, self.INPUTS, [expected], "map scatter map scatter")

    def test_a_value_that_is_read_later_is_copied(self):
        body = "let %a = %x * 2f; scatter_nd(%a, %i, %row) - %a"
        self.check(body, self.INPUTS, [with_row(self.X * 0, 7, self.ROW - self.X[7] * 2)], "map map scatter map")

    def test_every_cache_in_the_state_has_only_its_row_written(self):
        self.write("net.ir", """def @main(%k: Tensor[(50, 37), float32], %v: Tensor[(50, 37), float32],
                                          %i: Tensor[(1, 1), int64], %x: Tensor[(1, 37), float32]) {
            let %keys = scatter_nd(%k, %i, %x);
            let %scores = nn.dense(%x, %keys);
            let %values = scatter_nd(%v, %i + 1i64, %x);
            (sum(%values, axis=[1]) + %scores, %keys, %values) }""")
        model = ["net.ir", "--precision", "fp32", "--state", "output1=k", "--state", "output2=v"]
        np.savez(self.folder / "inputs.npz", i=np.arange(3).reshape(3, 1, 1), x=self.X[:3, None])
        self.ampc("run", *model, "--input", "inputs.npz", "-o", "y.npy")
        keys = np.pad(self.X[:3], [(0, 47), (0, 0)])
        np.testing.assert_allclose(np.load(self.folder / "y.npy")[-1].ravel(),
                                   np.roll(keys.sum(1), 1) + keys @ self.X[2], atol=1e-4)
        tensors = [buffer["bytes"] for buffer in self.report(model)["buffers"] if buffer["role"] == "tensor"]
        self.assertEqual([size for size in tensors if size == self.X.nbytes], [])

    def test_a_slice_is_replaced_where_it_lies(self):
        for axis in 0, 1:
            start = f"let %a = %x * 2f; let %p = split(%a, indices_or_sections=[3, 5], axis={axis}); "
            parts = np.split(self.X * 2, [3, 5], axis)
            self.check(start + f"concatenate((%p.0, %p.1 + 1f, %p.2), axis={axis})", {"x": self.X},
                       [np.concatenate([parts[0], parts[1] + 1, parts[2]], axis)], "map map")
            self.check(start + f"concatenate((%p.0, reverse(%p.1, axis={axis}), %p.2), axis={axis})", {"x": self.X},
                       [np.concatenate([parts[0], np.flip(parts[1], axis), parts[2]], axis)], "map map map map")

    def test_an_enlarged_image_is_written_into_its_concatenation(self):
        small = RANDOM.standard_normal((1, 3, 4, 5), np.float32)
        large = RANDOM.standard_normal((1, 2, 8, 10), np.float32)
        expected = np.concatenate([large * 2, small.repeat(2, 2).repeat(2, 3)], 1)
        self.check("concatenate((%large * 2f, nn.upsampling(%small, scale_h=2.0, scale_w=2.0)), axis=1)",
                   {"small": small, "large": large}, [expected], "map map")

    def test_repeats_of_several_axes_are_one_copy(self):
        small = RANDOM.standard_normal((3, 4, 5), np.float32)
        self.check("repeat(repeat(repeat(%small, repeats=2, axis=1), repeats=3, axis=2), repeats=2, axis=1)",
                   {"small": small}, [small.repeat(4, 1).repeat(3, 2)], "map")


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class JoinTest(FusionTest):
    X = RANDOM.standard_normal((5, 77), np.float32)

    def test_sibling_reductions_take_one_pass(self):
        for axis in 0, 1:
            body = f"let %m = mean(%x, axis=[{axis}]); (mean(%x * %x, axis=[{axis}]) - %m * %m, max(%x, axis=[{axis}]))"
            for flags in [], ["--reproducible"], ["--imitate", "cortex-m55"]:
                self.check(body, {"x": self.X}, [self.X.var(axis), self.X.max(axis)], "reduce", *flags)

    def test_a_softmax_adds_up_its_exponentials_as_it_stores_them(self):
        expected = [np.exp(self.X) / np.exp(self.X).sum(1, keepdims=True)]
        for flags in [], ["--threads", "3"], ["--imitate", "neoverse-n2"]:
            self.check("nn.softmax(%x)", {"x": self.X}, expected, "reduce reduce map", *flags)
        self.check("nn.softmax(%x)", {"x": self.X}, expected, "reduce map reduce map", "--reproducible")

    def test_a_recurrent_cell_gives_both_results_from_one_kernel(self):
        gates = RANDOM.standard_normal((5, 4 * 77), np.float32)
        i, f, g, o = np.split(gates, 4, 1)
        memory = sigmoid(f) * self.X + sigmoid(i) * np.tanh(g)
        body = """let %p = split(%gates, indices_or_sections=4, axis=1);
                  let %next = sigmoid(%p.1) * %c + sigmoid(%p.0) * tanh(%p.2);
                  (%next, sigmoid(%p.3) * tanh(%next))"""
        inputs, expected = {"gates": gates, "c": self.X}, [memory, sigmoid(o) * np.tanh(memory)]
        self.check(body, inputs, expected, "map", "--imitate", "cortex-m55")
        self.check(body, inputs, expected, "map map")  # which a core that runs out of order does faster

    def test_a_product_goes_on_from_the_value_that_it_stores(self):
        body, y = "let %y = nn.dense(%x, %x); (%y, nn.relu(%y), tanh(%y))", self.X @ self.X.T
        self.check(body, {"x": self.X}, [y, np.maximum(y, 0), np.tanh(y)], "map contract")  # the map packs the weights

    def test_a_join_that_would_raise_the_peak_of_memory_is_taken_back(self):
        """Joined to the product, the map would write %twice while %first is still being read. The softmax is far
        below the peak, and keeps its join."""
        x, w = RANDOM.standard_normal((64, 64), np.float32) / 8, RANDOM.standard_normal((64, 64), np.float32) / 8
        body = """let %first = cumsum(%x, axis=0); let %y = nn.dense(%first, %w); let %twice = %y * 2f;
                  nn.softmax(sum(reverse(%y, axis=1) * reverse(%twice, axis=0) * %twice, axis=[0]))"""
        np.savez(self.folder / "w.npz", w=w)
        model = [self.write("net.ir", f"def @main(%x: Tensor[{x.shape}, float32], %w: Tensor[{w.shape}, float32]) "
                                      f"{{ {body} }}"), "--weights", "w.npz", "--precision", "fp32"]
        report = self.report(model)
        self.assertLess(report["workspace_bytes"], 2.1 * x.nbytes)
        kinds = [step["description"].split()[0] for step in report["steps"]]
        self.assertEqual(" ".join(kinds), "scan contract map reduce reduce reduce map")

    def test_a_reader_of_other_points_waits(self):
        for reader, expected in [("reverse(%y, axis=1)", self.X[:, ::-1]),
                                 ("reverse(%y, axis=0) + %y", self.X[::-1] + self.X)]:
            self.check(f"let %y = %x * 2f; (%y, {reader})", {"x": self.X}, [self.X * 2, expected * 2], "map map")
