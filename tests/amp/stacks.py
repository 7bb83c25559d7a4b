"""Stacks of dense layers, whose errors and overflows the tests place where they want them."""

import json

import numpy as np
from command import CommandTest

WIDTH = 32
MODEL = ["net.ir", "--weights", "weights.npz", "--input", "samples.npy"]


def relative_error(got, want):
    return np.linalg.norm(got.astype(float) - want) / np.linalg.norm(want.astype(float))


class StackTest(CommandTest):
    def write_stack(self, layers, samples=20, squared=None):
        """Three operators a layer, with %N on line N + 2. Rotations keep values near 1, and those of the last sample
        near 1,000, so the layer that is `squared` overflows float16 on that sample alone."""
        random = np.random.RandomState(0)
        lines, self.weights, x = [], {}, "%x"
        for i in range(layers):
            rotation = np.linalg.qr(random.normal(size=(WIDTH, WIDTH)))[0]
            self.weights[f"w{i}"] = np.float32(rotation / (1000 if i - 1 == squared else 1))
            self.weights[f"b{i}"] = np.float32(random.normal(size=WIDTH) / 10)
            lines += [f"nn.dense({x}, %w{i})", f"add(%{3 * i}, %b{i})", f"nn.leaky_relu(%{3 * i + 1}, alpha=0.9f)"]
            if i == squared:
                lines[-1] = f"multiply(%{3 * i + 1}, %{3 * i + 1})"
            x = f"%{3 * i + 2}"
        shapes = {"x": (1, WIDTH), **{name: value.shape for name, value in self.weights.items()}}
        parameters = ", ".join(f"%{name}: Tensor[{shape}, float32]" for name, shape in shapes.items())
        body = "".join(f"  %{i} = {line};\n" for i, line in enumerate(lines))
        self.write("net.ir", f"def @main({parameters}) {{\n{body}  {x}\n}}\n")
        self.samples = np.float32(random.normal(size=(samples, WIDTH)))
        self.samples[-1] *= 1 if squared is None else 1000
        np.savez(self.folder / "weights.npz", **self.weights)
        np.save(self.folder / "samples.npy", self.samples)

    def outputs(self, *flags):
        self.ampc("run", *MODEL, *flags, "-o", "out.npy")
        return np.load(self.folder / "out.npy")

    def error_of(self, *flags):
        return relative_error(self.outputs(*flags), self.outputs("--precision=fp32"))

    def compare(self, *flags):
        return json.loads(self.ampc("compare", *MODEL, "--json", *flags).stdout)

    def report(self, *flags):
        self.ampc(*MODEL, "-o", "net.o", "--report", "net.json", *flags)
        return json.loads(self.read("net.json"))
