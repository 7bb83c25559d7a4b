"""Networks with seeded weights, and the base of tests that hold compiled code against the reference evaluator."""

import json
import math

import numpy as np
from command import AMPC, CommandTest


class Network:
    """Collects Relay text and seeded weights."""

    def __init__(self, shape):
        self.shape, self.lines, self.weights, self.random = shape, [], {}, np.random.default_rng(0)

    def weight(self, *shape, mean=0):
        name = f"w{len(self.weights)}"
        spread = 0.1 if len(shape) == 1 else math.sqrt(2 / math.prod(shape[1:]))
        self.weights[name] = self.random.normal(mean, spread, shape).astype(np.float32)
        return f"%{name}"

    def sample(self):
        return np.random.default_rng(1).standard_normal(self.shape, dtype=np.float32)

    def call(self, text):
        self.lines.append(f"%{len(self.lines)} = {text};")
        return f"%{len(self.lines) - 1}"

    def convolve(self, x, inputs, outputs, side, stride=1):
        x = self.call(f"nn.conv2d({x}, {self.weight(outputs, inputs, side, side)}, strides=[{stride}, {stride}], "
                      f"padding=[{side // 2}, {side // 2}])")
        statistics = ", ".join(self.weight(outputs, mean=mean) for mean in (1, 0, 0, 1))
        return self.call(self.call(f"nn.batch_norm({x}, {statistics})") + ".0")

    def attend(self, heads, scale):
        """Self-attention on the input, with its residual."""
        tokens, width = self.shape
        split = f"newshape=[{tokens}, {heads}, {width // heads}]"
        queries, keys, values = (
            self.call(f"transpose(reshape(nn.dense(%x, {self.weight(width, width)}), {split}), axes=[1, 0, 2])")
            for _ in range(3))
        scores = self.call(f"nn.softmax(nn.batch_matmul({queries}, {keys}, transpose_b=True) * {scale}f)")
        mixed = self.call(f"nn.batch_matmul({scores}, {values}, transpose_b=False)")
        return self.call(f"reshape(transpose({mixed}, axes=[1, 0, 2]), newshape=[{tokens}, {width}]) + %x")

    def text(self):
        shapes = {"x": self.shape, **{name: weight.shape for name, weight in self.weights.items()}}
        parameters = ", ".join(f"%{name}: Tensor[({', '.join(map(str, shape))}), float32]"
                               for name, shape in shapes.items())
        return f"def @main({parameters}) {{\n" + "\n".join(self.lines) + f"\n%{len(self.lines) - 1}\n}}\n"


def error_of(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


class NetworkTest(CommandTest):
    def save(self, net):
        """Writes net.ir, its weights and x.npy, and returns the words that name the model."""
        np.savez(self.folder / "weights.npz", **net.weights)
        np.save(self.folder / "x.npy", net.sample())
        return [self.write("net.ir", net.text()), *(["--weights", "weights.npz"] if net.weights else [])]

    def reference(self, model, tensors):
        np.savez(self.folder / "tensors.npz", **tensors)
        done = self.execute(AMPC.parent / "tests/codegen/reference", model, "tensors.npz", text=False)
        return np.frombuffer(done.stdout, np.float32)

    def expected(self, net):
        return self.reference(self.write("net.ir", net.text()), {"x": net.sample(), **net.weights})

    def run_model(self, model, *flags):
        self.ampc("run", *model, *flags, "--input", "x.npy", "-o", "y.npy")
        return np.load(self.folder / "y.npy").ravel()

    def report(self, model, *flags):
        self.ampc(*model, *flags, "-o", "net.o", "--report", "net.json")
        return json.loads(self.read("net.json"))

    def kinds(self, model, *flags):
        """Of the kernels, in order. Which contractions are narrow depends on the CPU, so those count as any other."""
        steps = self.report(model, *flags)["steps"]
        return [step["description"].split()[0].replace("narrow", "contract") for step in steps]
