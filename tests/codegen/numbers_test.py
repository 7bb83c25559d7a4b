"""Small models whose results a fold, a rounding or a fast algorithm could ruin, each with the value that is right."""

import json
import math

import numpy as np
from network import NetworkTest

RANDOM = np.random.default_rng(0)


class ModelTest(NetworkTest):
    def results(self, body, inputs, weights, *flags):
        """Runs the body of a function whose parameters are the inputs and the weights, and gives its outputs."""
        tensors = {name: np.asarray(value, np.float32) for name, value in {**inputs, **weights}.items()}
        parameters = ", ".join(f"%{name}: Tensor[{value.shape}, float32]" for name, value in tensors.items())
        self.write("net.ir", f"def @main({parameters}) {{ {body} }}")
        np.savez(self.folder / "inputs.npz", **{name: tensors[name] for name in inputs})
        np.savez(self.folder / "weights.npz", **{name: tensors[name] for name in weights})
        self.ampc("run", "net.ir", "--weights", "weights.npz", "--input", "inputs.npz", "-o", "outputs.npz", *flags)
        with np.load(self.folder / "outputs.npz") as outputs:
            return list(outputs.values())


class GeluTest(ModelTest):
    def test_the_negative_tail_does_not_cancel(self):
        x = np.float32([*np.linspace(-12.9, 20, 2000), 1e-30, -1e-30, 3e38])
        expected = np.array([value * math.erfc(-value / math.sqrt(2)) / 2 for value in x.tolist()])
        for flags in [], ["--reproducible"]:
            y, ends = self.results("(nn.gelu(%x), nn.gelu(%ends))", {"x": x, "ends": [-np.inf, -14, 0, np.inf, np.nan]},
                                   {"unused": [0]}, "--precision", "fp32", *flags)
            np.testing.assert_allclose(y, expected, rtol=1e-2)
            np.testing.assert_allclose(y, expected, rtol=1e-6, atol=1e-6)
            np.testing.assert_array_equal(ends, [0, 0, 0, np.inf, np.nan])

    def test_every_spelling_is_one_function_and_a_near_miss_is_not(self):
        forms = ["%x * (erf(%x / 1.4142135f) + 1f) * 0.5f", "0.5f * %x * (1f + erf(%x * 0.70710678f))",
                 "%x * (0.5f + erf(%x / 1.4142135f) / 2f)", "(0.5f * (erf(0.70710678f * %x) + 1f)) * %x",
                 "%x * (erf(%x / 1.4f) + 1f) * 0.5f"]
        x = np.float32([0, 1e-30, -3e38, 3e38, np.nan, np.inf, *np.linspace(-7, 7, 20000)])
        for flags in [], ["--imitate", "haswell"]:
            found = self.results(f"({', '.join(forms)})", {"x": x}, {"unused": [0]}, "--precision", "fp32", *flags)
            for y, root in zip(found, [math.sqrt(2)] * 4 + [1.4], strict=True):
                with np.errstate(all="ignore"):
                    error = (y - [value * math.erfc(-value / root) / 2 for value in x.tolist()]) / np.abs(x)
                self.assertEqual(y[0], 0)
                np.testing.assert_array_equal(y[4:6], [np.nan, np.inf])
                self.assertLess(np.abs(np.delete(error, [0, 3, 4, 5])).max(), 6e-7)
        plan = self.ampc("net.ir", "--weights=weights.npz", "--precision=fp32", "--emit=plan").stdout
        self.assertEqual((plan.count("gelu("), plan.count("erf(")), (4, 1))

    def test_a_silu_that_is_stored_as_bfloat16_is_still_rounded_well(self):
        x = np.float32([-np.inf, -1e30, -100, 1e30, *np.linspace(-80, 80, 4092)]).reshape(-1, 1)
        x = (x.view(np.uint32) & 0xFFFF0000).view(np.float32)
        x[0] = np.nan
        [y] = self.results("nn.silu(nn.dense(%x, %w))", {"x": x}, {"w": np.ones((32, 1))}, "--precision=bf16",
                           "--narrow-io")
        with np.errstate(over="ignore"):
            expected = x / (1 + np.exp(-np.float64(x)))
        np.testing.assert_allclose(y, expected.repeat(32, 1), rtol=2**-8 + 2e-4, atol=1e-36)

    def test_a_sigmoid_alone_is_rounded_to_the_nearest_bfloat16(self):
        x = np.float32(np.arange(-255, 256) / 32).reshape(-1, 1)
        [y] = self.results("sigmoid(nn.dense(%x, %w))", {"x": x}, {"w": np.ones((32, 1))}, "--precision=bf16",
                           "--narrow-io")
        exact = 1 / (1 + np.exp(-np.float64(x)))
        half_step = 2 ** (np.floor(np.log2(exact)) - 8)
        self.assertTrue((np.abs(y - exact) <= half_step + 2e-6 * exact).all())


class SubnormalTest(ModelTest):
    def test_a_gated_layer_leaves_flushing_off_for_the_kernels_after_it(self):
        inputs = {"x": RANDOM.normal(size=(32, 32)), "gate": RANDOM.random(32), "small": np.full(32, 1e-40)}
        w = RANDOM.normal(size=(32, 32))
        body = """let %gated = %x * sigmoid(%gate); let %y = nn.dense(where(%gated == %gated, %gated, 0f), %w);
                  (%y, %small * max(minimum(abs(%y), 1f), axis=[0]))"""
        y, small = self.results(body, inputs, {"w": w}, "--precision=fp32")
        np.testing.assert_allclose(y, inputs["x"] / (1 + np.exp(-inputs["gate"])) @ w.T, atol=1e-5)
        np.testing.assert_array_equal(small, np.float32(inputs["small"]))
        code = self.ampc("net.ir", "--weights=weights.npz", "--precision=fp32", "--cpu=haswell", "--emit=asm").stdout
        self.assertEqual((code.count("stmxcsr"), code.count("ldmxcsr")), (1, 2))

    def test_a_layer_flushes_subnormal_weights_only_beside_ordinary_ones(self):
        x, w = RANDOM.normal(size=(32, 32)) * 1e20, RANDOM.normal(size=(32, 32))
        for scale, flushes in (np.where(np.arange(32) % 4, 1, 1e-40), True), (1e-40, False):
            [y] = self.results("nn.dense(%x, %w)", {"x": x}, {"w": w * scale}, "--precision=fp32")
            wanted = x @ np.float32(w * scale).T
            np.testing.assert_allclose(y, wanted, atol=1e-5 * abs(wanted).max())
            code = self.ampc("net.ir", "--weights=weights.npz", "--precision=fp32", "--cpu=haswell", "--emit=asm")
            self.assertEqual("ldmxcsr" in code.stdout, flushes)

    def test_subnormals_stay_where_they_can_be_told_from_zero(self):
        forms = {"log(sigmoid(nn.dense(%shut * 4f, %w)) + 1e-38f)": math.log(1e-38),
                 "nn.dense(%tiny * %tiny, %w)": 1e-40,
                 "log(max(sigmoid(nn.dense(%shut, %w)), axis=[0]))": -88,
                 "1e-38f / nn.dense(sigmoid(nn.dense(%shut - 0.1f, %w)), %w)": 1e-38 * math.exp(88.1),
                 "nn.dense(%tiny * exp(%half), %w) > 0f": True}
        inputs = {"shut": np.full((32, 32), -88), "tiny": np.full((32, 32), 1e-20), "half": np.full(32, -46)}
        found = self.results(f"({', '.join(forms)})", inputs, {"w": np.eye(32)}, "--precision=fp32")
        for (form, wanted), y in zip(forms.items(), found, strict=True):
            np.testing.assert_allclose(np.float64(y), wanted, rtol=1e-4, err_msg=form)


class FoldTest(ModelTest):
    SCALED = "multiply(nn.dense(%x, %w), %s)"

    def test_a_small_scale_keeps_its_column_out_of_the_subnormals(self):
        x, w = RANDOM.uniform(1, 2, (1, 64)), RANDOM.uniform(0.001, 0.02, (4, 64))
        for scales in [1, 1e-3, 1e-5, 1e-6], [1, 1, 1, 1e-4], [1, 1e7, 1, 1]:
            [y] = self.results(self.SCALED, {"x": x}, {"w": w, "s": scales}, "--precision", "fp16", "--weights-only")
            np.testing.assert_allclose(y, x @ w.T * scales, rtol=1e-3)

    def test_a_small_weight_that_meets_a_large_input_survives_a_scale(self):
        x, w = [[1, 30000]], np.array([[1.1, 1e-4], [1.3, 3e-4]])
        weights = {"w": w, "s": [1e-3, 1e-3]}
        [y] = self.results(self.SCALED, {"x": x}, weights, "--precision", "fp16", "--weights-only")
        np.testing.assert_allclose(y, x @ w.T * 1e-3, rtol=1e-3)

    def test_exact_weights_stay_exact(self):
        x, weights = [[1000, 1001, 1000]], {"w": [[1, 2, -3], [1, 1, 1]], "b": [0, 3000], "s": [1001, 1001]}
        [y] = self.results("(nn.dense(%x, %w) - %b) * %s", {"x": x}, weights, "--precision", "bf16", "--weights-only")
        np.testing.assert_array_equal(y, [[2002, 1001]])

    def test_a_large_offset_is_cancelled_before_it_is_scaled(self):
        [y] = self.results("(nn.dense(%x, %w) - 1000000f) * 1001.1f", {"x": [[1000001, 999998]]}, {"w": np.eye(2)},
                           "--precision", "fp32")
        np.testing.assert_allclose(y, [[1001.1, -2002.2]], rtol=1e-6)

    def test_adding_and_subtracting_a_large_number_rounds(self):
        x = RANDOM.integers(-40, 40, (2, 8)) / 8
        for gain in 1, 100001:
            body = "(nn.dense(%x, %w) + 0.25f + 12582912f - 12582912f) * 0.5f"
            [y] = self.results(body, {"x": x}, {"w": np.eye(8) * gain}, "--precision", "fp32")
            np.testing.assert_array_equal(y, np.rint(x * gain + 0.25) / 2)

    def test_a_scale_that_brings_keys_into_range_stays_with_them(self):
        inputs = {"q": np.full((1, 8, 16), 2**-10), "k": np.full((1, 64, 16), 2048)}
        [y] = self.results("nn.batch_matmul(%q, cumsum(%k, axis=1) * 0.125f, transpose_b=True)", inputs,
                           {"unused": [0]}, "--precision=fp16")
        np.testing.assert_array_equal(y[0, 0], np.arange(1, 65) * 4)

    def test_reproducible_keys_keep_their_scale(self):
        q, k = RANDOM.standard_normal((2, 1, 32, 1), np.float32)
        [y] = self.results("nn.batch_matmul(%q, %k * 0.3f, transpose_b=True)", {"q": q, "k": k}, {"unused": [0]},
                           "--precision=fp32", "--reproducible")
        np.testing.assert_array_equal(y[0], q[0] * (k[0] * np.float32(0.3)).T)

    def test_reproducible_arithmetic_is_as_written(self):
        x, a, s, b = RANDOM.standard_normal((4, 1, 64), np.float32)
        [y] = self.results("(nn.dense(%x, %w) + %a) * %s + %b", {"x": x}, {"w": np.eye(64), "a": a, "s": s, "b": b},
                           "--precision", "fp32", "--reproducible")
        np.testing.assert_array_equal(y, (x + a) * s + b)

    def test_a_scale_joins_the_weights_unless_its_operator_stays_in_float32(self):
        x, w, s = np.eye(32), RANDOM.standard_normal((8, 32), np.float32), RANDOM.uniform(1, 2, 8).astype(np.float32)
        self.write("never.json", json.dumps({"version": 1, "ops": {"multiply": "never"}}))
        for flags in ["--precision", "fp16"], ["--precision", "fp16", "--weights-only"]:
            [y] = self.results(self.SCALED, {"x": x}, {"w": w, "s": s}, *flags)
            np.testing.assert_array_equal(y, (w.T * s).astype(np.float16))
            [y] = self.results(self.SCALED, {"x": x}, {"w": w, "s": s}, *flags, "--policy", "never.json")
            np.testing.assert_array_equal(y, w.T.astype(np.float16) * s)


class WinogradTest(ModelTest):
    # The window, its strides and its dilations. An axis that is strided or dilated is summed as channels are.
    WINDOWS = [((3, 3), (1, 1), (1, 1)), ((5, 5), (1, 1), (1, 1)), ((1, 7), (1, 1), (1, 1)), ((7, 1), (1, 1), (1, 1)),
               ((2, 4), (1, 1), (1, 1)), ((3, 5), (2, 1), (1, 1)), ((5, 3), (1, 1), (1, 2))]

    def check(self, x, *flags):
        """All windows are outputs of one model. Each output may be wrong by a share of its own largest input."""
        weights = {f"w{i}": np.float32(np.float16(RANDOM.standard_normal((*taps, 64, 64)) / 8 / math.prod(taps) ** 0.5))
                   for i, (taps, _, _) in enumerate(self.WINDOWS)}
        calls = [f"nn.conv2d(%x, %w{i}, padding={[size // 2 for size in taps]}, strides={list(strides)}, "
                 f'dilation={list(dilations)}, data_layout="NHWC", kernel_layout="HWIO") + 1f'
                 for i, (taps, strides, dilations) in enumerate(self.WINDOWS)]
        outputs = self.results(f"({', '.join(calls)})", {"x": x[None]}, weights, *flags)
        self.assertEqual(self.kinds(["net.ir", "--weights", "weights.npz"], *flags), ["winograd"] * len(calls))
        for (taps, strides, dilations), w, [y] in zip(self.WINDOWS, weights.values(), outputs, strict=True):
            padded = np.pad(np.float64(x), [*((size // 2,) * 2 for size in taps), (0, 0)])
            spans = [(size - 1) * dilation + 1 for size, dilation in zip(taps, dilations, strict=True)]
            windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (0, 1))
            windows = windows[:: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]
            with np.errstate(invalid="ignore"):
                expected = np.tensordot(windows, w, [(3, 4, 2), (0, 1, 2)]) + 1
            finite = np.isfinite(expected)
            allowed = 1e-4 * np.maximum(np.abs(windows).max(axis=(2, 3, 4))[..., None], 1) + np.zeros(64)
            np.testing.assert_array_equal(y[~finite], expected[~finite], str(taps))
            np.testing.assert_array_less(np.abs(y[finite] - expected[finite]), allowed[finite], str(taps))

    def test_a_window_that_lies_in_the_padding_gives_exactly_its_bias(self):
        x, w = 1e9 * RANDOM.standard_normal((1, 24, 24, 64)), RANDOM.standard_normal((3, 3, 64, 64))
        body = 'nn.conv2d(%x, %w, padding=[3, 3], data_layout="NHWC", kernel_layout="HWIO") + 1f'
        [[y]] = self.results(body, {"x": x}, {"w": w}, "--precision", "fp32")
        np.testing.assert_array_equal([y[0], y[-1], y[:, 0], y[:, -1]], 1)

    def test_an_outlier_reaches_only_the_outputs_that_read_it(self):
        x = RANDOM.standard_normal((47, 41, 64), np.float32)
        x[20:29, :9] = 0
        x[9:16, 14:26] = -99999  # a region without data
        for y_at, x_at, value in [(0, 0, np.inf), (5, 6, np.nan), (6, 17, -np.inf), (13, 2, 1e30), (18, 13, 3e5),
                                  (46, 40, 1e37), (25, 2, 1e9), (35, 30, 2e4)]:
            x[y_at, x_at, y_at] = value
        self.check(x, "--precision", "fp32")
        self.check(x, "--precision", "fp16", "--weights-only", "--threads", "3", "--imitate", "haswell")


class OneNumberTest(ModelTest):
    """Each body reads %y, which is 16-bit. `keep` gives a value a second reader, so that it has to be stored."""

    # The body, and what it gives for y.
    CASES = [
        ("let %c = clip(%y, a_min=-0.3f, a_max=0.3f); (sqrt(0.3f - %c) == 0f, keep(%c))", lambda y: y > 0.3),
        ("let %c = maximum(%y, -0.3f); (negative(%c) <= 0.3f, keep(%c))", lambda y: y == y),
        ("let %c = clip(%y, a_min=-0.9999f, a_max=0.9999f); (%c * %c < 1f, keep(%c))", lambda y: y == y),
        ("let %c = minimum(%y, %bounds); (%c == %bounds, keep(%c))", lambda y: y > 0.3),
        ("let %c = where(%y > 0f, %y, -999.1f); (transpose(%c) == -999.1f, keep(%c))", lambda y: y.T <= 0),
        ("nn.pad(%y, 0.3f, pad_width=[[0, 0], [1, 0]]) == 0.3f",
         lambda y: np.pad(y != y, [(0, 0), (1, 0)], constant_values=1)),
        ("sigmoid(%y) == max(sigmoid(%y), axis=[1], keepdims=True)", lambda y: y == y.max(1, keepdims=True)),
        ("sigmoid(%y) == sigmoid(max(%y, axis=[1], keepdims=True))", lambda y: y == y.max(1, keepdims=True)),
        ("let %a = %y * 0.7f; (tanh(%y * 0.7f) - tanh(%a) == 0f, keep(%a))", lambda y: y == y),
        ("tanh(%y) / min(tanh(%y), axis=[1], keepdims=True) == 1f", lambda y: y == y.min(1, keepdims=True)),
        ("tanh(%y) + negative(max(tanh(%y), axis=[0])) == 0f", lambda y: y == y.max(0)),
        ("let %s = tanh(%y); let %c = concatenate((%s, %y), axis=0); "
         "(%s == split(%c, indices_or_sections=2).0, keep(%c))", lambda y: y == y),
    ]

    def test_a_value_equals_itself_and_its_bounds(self):
        y = np.array([RANDOM.permutation(16) - 7.5 for _ in range(8)]) / 8
        weights = {"one": np.eye(16), "w": np.ones((4, 16)), "bounds": 0.3 + np.arange(16) / 2000}
        for precision in "bf16", "fp16":
            for body, expected in self.CASES:
                with self.subTest(body, precision=precision):
                    body = "let %y = nn.dense(%x, %one); " + body.replace("keep(", "%keep(")
                    body = "let %keep = fn (%v) { nn.dense(%v, %w) }; " + body
                    found = self.results(body, {"x": y}, weights, "--precision", precision)[0]
                    np.testing.assert_array_equal(found, expected(y))

    def test_a_narrow_input_equals_the_constant_that_it_was_made_from(self):
        [found] = self.results("%x == %w", {"x": [[-999, 3]]}, {"w": [[-999, -999]]}, "--precision", "bf16",
                               "--narrow-io")
        np.testing.assert_array_equal(found, [[True, False]])

    def test_a_softmax_over_masked_scores_still_stores_them_in_16_bits(self):
        body = "nn.softmax(where(%x > 0f, nn.dense(%x, %w), -10000.1f), axis=0)"
        self.results(body, {"x": np.ones((64, 64))}, {"w": np.eye(64)}, "--precision", "bf16")
        buffers = self.report(["net.ir", "--weights", "weights.npz"], "--precision", "bf16")["buffers"]
        self.assertIn(64 * 64 * 2, [buffer["bytes"] for buffer in buffers if buffer["role"] == "tensor"])
