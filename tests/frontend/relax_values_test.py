"""What TVMScript computes: every operator against TVM's results, and weights and symbolic sizes against NumPy."""

import re

import numpy as np
import relax_cases
from command import ROOT, CommandTest

RECORDED = ROOT / "tests/frontend/relax"
LAYER = """
# from tvm.script import relax as R
@I.ir_module
class Module:
    I.module_attrs({"system_lib_prefix": "x"})
    @R.function
    def forward(x: R.Tensor(("n", 4), dtype="float32"), p_fc_weight: R.Tensor((3, 4), dtype="float32"),
                more: R.Tuple(R.Tensor(("n * 3",), dtype="float32"))):
        n = T.int64()
        R.func_attr({"num_input": 1})
        with R.dataflow():
            lv: R.Tensor((n, 3), dtype="float32") = R.matmul(x, R.permute_dims(p_fc_weight), out_dtype="void")
            v = R.sum(p_fc_weight, 1)
            normed = R.nn.batch_norm(lv, v, v, v, R.square(v), axis=1, epsilon=0.0, training=False)
            kept, mask = R.nn.dropout(normed[0])
            flat: R.Tensor((n * 3,), dtype="float32") = R.add(R.reshape(kept * mask, R.shape([n * 3])), more[0])
            first = R.strided_slice(R.arange(0, 9, 1, "float32"), (0,), (0,), (R.prim_value(n),))
            R.output(flat, first)
        return (flat, (first, R.shape_to_tensor(R.shape_of(x))))
"""
CLIP = """
@I.ir_module
class Module:
    @T.prim_func(private=True)
    def half(A: T.Buffer((T.int64(2), 2), "float32"), B: T.Buffer((), "float32"),
             C: T.Buffer((T.int64(2), 2), "float32")):
        T.func_attr({"tirx.noalias": True})
        for ax0, ax1 in T.grid(T.int64(2), 2):
            with T.sblock("T_maximum"):
                i, j = T.axis.remap("SS", [ax0, ax1])
                T.reads(A[i, j], B[()])
                T.writes(C[i, j])
                C[i, j] = T.max(A[i, j], B[()])

    @R.function
    def main(x: R.Tensor((2, 2), dtype="float32")):
        cls = Module
        return R.call_tir(cls.half, (x, R.const(1.0, "float32")), out_ty=R.Tensor((2, 2), dtype="float32"))
"""


class Relax(CommandTest):
    def evaluate(self, model, inputs, *words):
        np.savez(self.folder / "in.npz", **inputs)
        self.ampc("run", model, "--input=in.npz", "-o", "out.npz", "--precision=fp32", *words)
        with np.load(self.folder / "out.npz") as outputs:
            return [outputs[f"output{index}"] for index in range(len(outputs))]

    def check_operators(self, model):
        with np.load(RECORDED / "results.npz") as wanted:
            for case, got in zip(relax_cases.CASES, self.evaluate(model, relax_cases.INPUTS), strict=True):
                with self.subTest(case):
                    self.assertEqual((got.shape, got.dtype), (wanted[case].shape, wanted[case].dtype))
                    np.testing.assert_allclose(got, wanted[case], 1e-4, 1e-5)

    def test_every_operator_as_tvm_prints_it(self):
        self.check_operators(RECORDED / "operators.txt")

    def test_every_operator_with_its_defaults_left_out(self):
        self.check_operators(self.write("m.py", relax_cases.module()))

    def test_operators_that_tvm_cannot_run(self):
        x = np.arange(8, dtype="float32").reshape(1, 4, 1, 2)
        self.write("m.py", '@R.function\ndef main(x: R.Tensor((1, 4, 1, 2), "float32")):\n'
                           " y = R.wrap_param(R.builtin.stop_lift_params(x))\n"
                           " return R.nn.pixel_shuffle(x, 2), R.ewise_fma(x, x, y), R.cumsum(R.equal(x, 2.0))")
        shuffled, sums, seen = self.evaluate("m.py", {"x": x})
        np.testing.assert_array_equal(shuffled, [[[[0, 2, 1, 3], [4, 6, 5, 7]]]])
        np.testing.assert_array_equal(sums, x * x + x)
        np.testing.assert_array_equal(seen, x.ravel() >= 2)

    def test_a_slice_back_to_the_least_int64(self):
        self.write("m.py", '@R.function\ndef main(x: R.Tensor((4,), "float32")):\n'
                           " return R.strided_slice(x, [0], [-1], [R.prim_value(-9223372036854775808)], [-1])")
        [found] = self.evaluate("m.py", {"x": np.float32([0, 1, 2, 3])})
        np.testing.assert_array_equal(found, [3, 2, 1, 0])

    def test_a_policy_stored_for_a_slice_that_gathers_applies(self):
        model = self.write("m.py", """
@R.function
def main(k: R.Tensor((4,), dtype="float32"), x: R.Tensor(("t",), dtype="float32")):
    return R.strided_slice(R.concat((k, x), axis=0), axes=[0], begin=[1], end=[100])
""")
        self.write("policy.json", '{"version": 2, "graph": "9d8a1b92f92314c4"}')
        inputs = {"k": np.arange(4.0), "x": np.arange(4.0, 7)}
        [got] = self.evaluate(model, inputs, "--bound=t=8", "--policy=policy.json")
        np.testing.assert_array_equal(got, np.arange(1, 7))

    def test_a_bottom_right_mask_with_more_queries_than_keys(self):
        """TVM defines the mask as np.tril(k=abs(queries - keys)). All scores are equal here, so it gives a mean."""
        self.write("m.py", """
@R.function
def main(q: R.Tensor((1, "n", 1, 1), dtype="float32"), k: R.Tensor((1, 4, 1, 1), dtype="float32")):
    return R.nn.attention(q, k, k, causal_mask="BottomRight")
""")
        self.write("policy.json", '{"version": 2, "graph": "cf664ee2b407b01c"}')
        for words, want in [(["--shape=q=1,5,1,1"], [2, 3, 4, 4, 4]), (["--bound=n=6"], [2, 3, 4, 4, 4]),
                            (["--bound=n=6"], [3, 4]), (["--bound=n=6", "--policy=policy.json"], [3, 4])]:
            inputs = {"q": np.zeros((1, len(want), 1, 1)), "k": np.arange(1.0, 8, 2).reshape(1, 4, 1, 1)}
            np.testing.assert_allclose(self.evaluate("m.py", inputs, *words)[0].ravel(), want, 1e-6)

    def test_the_halves_of_a_clip_from_onnx_and_nothing_that_only_resembles_them(self):
        x = np.float32([[0, 2], [-1, 3]])
        for name, function in ("T.max", np.maximum), ("T.min", np.minimum):
            [got] = self.evaluate(self.write("m.py", CLIP.replace("T.max", name)), {"x": x})
            np.testing.assert_array_equal(got, function(x, 1))
        for change in [("max(A[i, j]", "max(A[j, i]"), ("[ax0, ax1]", "[ax0, ax0]"), ("grid(T.int64(2)", "grid(1"),
                       ("B[()])\n\n", "B[()]) * 2\n"), ("B[()])\n\n", "B[()])\n        C[0, 0] = 0\n")]:
            self.assert_refused([self.write("m.py", CLIP.replace(*change)), "--emit=ir"], "'cls.half', which is not")

    def test_weights_and_symbolic_sizes(self):
        self.write("layer.PY", b"\xef\xbb\xbf" + LAYER.replace("\n", "\r\n").encode())
        weight, x, more = relax_cases.floats(3, 4), relax_cases.floats(5, 4), relax_cases.floats(15)
        np.savez(self.folder / "w.npz", **{"FC.weight": weight})
        v = weight.sum(1)
        for size in "--shape=x=5,4", "--bound=n=8":
            flat, first, shape = self.evaluate("layer.PY", {"x": x, "more.0": more}, "--weights=w.npz", size)
            np.testing.assert_allclose(flat, ((x @ weight.T - v) * np.sign(v) + v).ravel() + more, atol=1e-5)
            self.assertEqual((list(first), list(shape)), ([0, 1, 2, 3, 4], [5, 4]))

    def test_what_the_user_is_told_about_parameters(self):
        self.write("layer.py", LAYER)
        words = ["layer.py", "--emit=ir", "--shape=x=2,4"]
        self.assertIn("num_input makes 'p_fc_weight' a weight", self.ampc(*words, "--signature=forward").stderr)
        self.assert_refused([*words, "--signature=main"], "no function 'main'", "forward")
        self.assert_refused([*words, "--shape=more.0=7"], "'more.0' the shape (7), but the model says (6)")
        np.savez(self.folder / "w.npz", **dict.fromkeys(["fc.weight", "fc_weight"], relax_cases.floats(3, 4)))
        self.assert_refused([*words, "--weights=w.npz"], "several of the weights", "p_fc_weight")
        self.write("batch.py", re.sub(r"\bn\b", "batch", LAYER))
        self.assertIn("%x: Tensor[(1, 4), float32]", self.ampc("batch.py", "--emit=ir").stdout)

    def test_an_output_that_is_dropped_need_not_be_supported(self):
        self.write("m.py", '@R.function\ndef main(x: R.Tensor((2,), "int8")):\n return R.unique(x), R.abs(x)')
        self.assertIn("abs(%x)", self.ampc("m.py", "--emit=ir", "--output=output1").stdout)
        self.assert_refused(["m.py", "--emit=ir", "--output=output0"], "operator R.unique")

    def test_a_report_shows_the_source_without_the_metadata(self):
        self.ampc(ROOT / "tests/fuzz/seeds/relax/weights.txt", "-o", "m.o", "--precision=fp16", "--report=m.json")
        self.assertIn("R.matmul(", self.read("m.json"))
        self.assertNotIn("ffi.Array", self.read("m.json"))
