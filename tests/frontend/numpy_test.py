"""`ampc run` reads what NumPy writes, and NumPy reads what `ampc run` writes."""

import numpy as np
from command import CommandTest

MODEL = """def @main(%x: Tensor[(2, 3), float32], %w: Tensor[(2, 3), float32], output_tensor_names=["sum", "less"]) {
  (%x + %w, %x < %w)
}"""
X = np.arange(6, dtype="f4").reshape(2, 3)
W = np.array([[3, -1, 4], [1, 5, -9]], "f4")


class NumpyTest(CommandTest):
    def test_every_layout_gives_the_same_result(self):
        self.write("net.ir", MODEL)
        extras = {"label": np.array("text"), "nothing": np.zeros(0), "record": np.zeros(2, [("shape", "i4")])}
        for save, order, dtype in [(np.savez, "C", "<f4"), (np.savez_compressed, "F", ">f8"), (np.savez, "F", "<f2")]:
            with self.subTest(order=order, dtype=dtype):
                save(self.folder / "w.npz", w=W.astype(dtype, order), **extras)
                np.save(self.folder / "x.npy", X.astype(dtype, order))
                self.ampc("run", "net.ir", "--weights", "w.npz", "--input", "x.npy", "-o", "y.npz")
                with np.load(self.folder / "y.npz") as outputs:
                    self.assertEqual(outputs.files, ["sum", "less"])
                    np.testing.assert_array_equal(outputs["sum"], X + W, strict=True)
                    np.testing.assert_array_equal(outputs["less"], X < W, strict=True)
