"""The manual's Relay text and policy files, each of which must do what its page says."""

import json

import numpy as np
from command import CommandTest
from manual import snippets

# The calls that the policies name are dense layers, and a softmax ends the model.
LAYERS = "".join(f"%{i + 1} = nn.dense(%{i}, %w);" for i in range(15))
STACK = f"""def @main(%x: Tensor[(1, 8), float32], %w: Tensor[(8, 8), float32]) {{
  %0 = copy(%x); {LAYERS} let %end = nn.softmax(%15); %end
}}"""


class ModelSnippets(CommandTest):
    def evaluate(self, text, inputs):
        np.savez(self.folder / "in.npz", **inputs)
        self.ampc("run", self.write("net.ir", text), "--precision=fp32", "--input=in.npz", "-o", "y.npy")
        return np.load(self.folder / "y.npy")

    def test_the_first_example_of_relay(self):
        (text,) = snippets("docs/language.md", "relay")
        x = np.linspace(-1, 1, 8, dtype="f4")[None]
        want = (x[:, 4:] * 0.5 + 1) / (1 + np.exp(-x[:, :4]))
        np.testing.assert_allclose(self.evaluate(text, {"x": x, "fc.weight": np.eye(8)}), want, rtol=1e-5)

    def test_the_loop_that_sums_rows(self):
        (text,) = snippets("docs/operators.md", "relay")
        x = np.arange(800, dtype="f4").reshape(100, 8)
        np.testing.assert_array_equal(self.evaluate(text, {"x": x}), x.sum(0))

    def operators_under(self, policy):
        np.savez(self.folder / "w.npz", w=np.random.default_rng(0).normal(0, 0.3, (8, 8)))
        words = [self.write("net.ir", STACK), "--weights=w.npz", "--policy", self.write("policy.json", policy)]
        self.ampc(*words, "-o", "net.o", "--report=net.json")
        return {op["id"]: op for op in json.loads(self.read("net.json"))["ops"]}

    def test_the_policies(self):
        classes, formats = map(self.operators_under, snippets("docs/precision.md", "json"))
        self.assertEqual([classes[name]["dtype"] for name in ("%11", "%12", "%15", "end")],
                         ["float16", "float32", "float16", "float16"])
        self.assertEqual([list(formats[name]["formats"].values()) for name in ("%4", "%5", "%6", "%9")],
                         [["fp32", "fp16", "fp32"], ["fp32"] * 3, ["fp32", "fp32", "fp16"], ["bf16", "bf16", "fp32"]])
