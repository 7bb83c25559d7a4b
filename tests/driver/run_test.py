"""`ampc run` and `ampc bench`, and the ways of giving them samples."""

import json
import zipfile

import numpy as np
from command import CommandTest
from models import DENSE, DIGITS, DOUBLE, SAMPLES, sum_of


def counting(*shape, dtype="f4"):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)


class Run(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("net.ir", DOUBLE)
        self.write("sum.ir", sum_of(["a", "b"]))

    def save(self, name, array=None, **arrays):
        np.savez(self.folder / name, **arrays) if arrays else np.save(self.folder / name, array)
        return name

    def result(self, *words):
        self.ampc("run", *words, "-o", "y.npy")
        return np.load(self.folder / "y.npy")

    def test_outputs_are_laid_out_as_the_samples_were(self):
        for x in counting(1, 4), counting(5, 4), counting(5, 1, 4), counting(1, 1, 4), counting(4, 5, dtype="f8").T:
            with self.subTest(x.shape):
                np.testing.assert_array_equal(self.result("net.ir", "--input", self.save("x.npy", x)), 2 * x)

    def test_inputs_are_found_by_name(self):
        a, b = counting(3, 2), 10 * counting(3, 2)
        for arguments in [
            [self.save("both.npz", b=b, labels=counting(7), a=a)],
            ["a=" + self.save("a.npy", a), "%b=" + self.save("lr=1.npy", b)],
            [self.save("wrong.npz", a=a, b=a), "b=both.npz"],
        ]:
            np.testing.assert_array_equal(self.result("sum.ir", *(f"--input={word}" for word in arguments)), a + b)

    def test_several_outputs_keep_their_order(self):
        self.save("all.npz", x=counting(1, 4), w=counting(3, 4))
        self.ampc("run", "-", "--input", "all.npz", "-o", "y.npz", input=DENSE)
        outputs = np.load(self.folder / "y.npz")
        self.assertEqual(outputs.files, ["output0", "output1"])
        np.testing.assert_array_equal(outputs["output0"], [[14, 38, 62]])

    def test_a_narrow_interface_takes_float32_samples(self):
        for precision in "bf16", "fp16":
            y = self.result(
                "net.ir", "--narrow-io", "--precision", precision, "--input", self.save("x.npy", counting(2, 4))
            )
            np.testing.assert_array_equal(y, 2 * counting(2, 4))

    def test_a_float_input_takes_audio_and_pictures_as_they_are(self):
        for x in np.int16([[-32768, -1, 12345, 32767]]), np.uint8([[0, 127, 128, 255]]), np.bool_([[0, 1, 1, 0]]):
            with self.subTest(x.dtype):
                y = self.result("net.ir", "--precision", "fp32", "--input", self.save("x.npy", x))
                np.testing.assert_array_equal(y, 2 * x.astype("f4"))

    def test_what_macos_adds_to_an_archive_is_passed_over(self):
        self.save("x.npz", x=counting(2, 4))
        with zipfile.ZipFile(self.folder / "x.npz", "a") as archive:
            for name in "__MACOSX/", "__MACOSX/._x.npy", "._x.npy", ".DS_Store":
                archive.writestr(name, b"" if name.endswith("/") else b"\0\5\x16\7\0\2\0\0Mac OS X")
        np.testing.assert_array_equal(self.result("net.ir", "--input", "x.npz"), 2 * counting(2, 4))

    def test_hundreds_of_inputs_are_all_used(self):
        names = [f"x{i}" for i in range(300)]
        self.write("many.ir", sum_of(names))
        self.save("many.npz", **{name: np.float32([i, 1]) for i, name in enumerate(names)})
        np.testing.assert_array_equal(self.result("many.ir", "--input", "many.npz"), [sum(range(300)), 300])

    def test_threads_change_no_bit(self):
        alone, together = (self.result(*DIGITS, "--input", SAMPLES, "--threads", threads) for threads in "13")
        self.assertEqual(alone.shape, (200, 10))
        np.testing.assert_array_equal(alone, together)

    def test_a_later_file_replaces_a_tensor_that_ampc_cannot_hold(self):
        unusable, usable = self.save("complex.npz", x=counting(1, 4) * 1j), self.save("real.npy", counting(1, 4))
        self.ampc("run", "net.ir", "--input", unusable, "--input", f"x={usable}", "-o", "y.npy")
        np.testing.assert_equal(np.load(self.folder / "y.npy"), 2 * counting(1, 4))

    def test_unfit_samples_are_refused(self):
        self.write("bytes.ir", DOUBLE.replace("float32", "int8"))
        self.write("image.ir", DOUBLE.replace("(1, 4)", "(1, 3, 4, 5)"))
        for model, argument, *phrases in [
            ("image.ir", self.save("last.npy", counting(2, 4, 5, 3)), "channels first and the other last"),
            ("net.ir", self.save("empty.npz", x=counting(0, 4)), "'x' in empty.npz is empty"),
            ("net.ir", "x=" + self.save("complex.npz", x=counting(1, 4) * 1j), "element type"),
            ("net.ir", self.save("shape.npy", counting(2, 5)), "(1, 4)", "(2, 5)"),
            ("bytes.ir", self.save("type.npy", counting(1, 4)), "int8", "float32"),
            ("bytes.ir", self.save("range.npy", 100 * counting(1, 4, dtype="i8")), "int8", "element 2"),
            ("net.ir", self.save("name.npz", image=counting(1, 4)), "'x'", "'image'"),
            ("net.ir", "z=shape.npy", "'z'", "'x'"),
            ("sum.ir", "shape.npy", "NAME=shape.npy"),
            ("sum.ir", self.save("half.npz", a=counting(2)), "'b'"),
            ("sum.ir", self.save("uneven.npz", a=counting(3, 2), b=counting(4, 2)), "3 samples", "has 4"),
        ]:
            with self.subTest(argument):
                self.assert_refused(["run", model, "--input", argument, "-o", "y.npy"], *phrases)

    def test_code_for_another_machine_is_not_run(self):
        self.assert_refused(["bench", "net.ir", "--cpu", "cortex-m4"], "cannot run", "cortex-m4")

    def test_bench_names_what_limits_each_kernel(self):
        self.write("limits.ir", "def @main(%x: Tensor[(256, 256), float32], %y: Tensor[(65536), float32]) {\n"
                   "  (nn.dense(%x, %x), nn.relu(%y))\n}\n")
        words = ["bench", "limits.ir", "--precision=fp32", "--repeats=3"]
        timing = json.loads(self.ampc(*words, "--json").stdout)
        self.assertEqual({kernel["op"]: kernel["limit"] for kernel in timing["kernels"]},
                         {"nn.dense": "multiply-add", "nn.relu": "memory"})
        self.assertTrue(all(part["share_of_peak"] > 0 for part in [timing, *timing["kernels"]]))
        self.assertNotIn("of peak", self.ampc(*words, "--imitate=cortex-m4").stdout)

    def test_bench_accounts_for_all_the_work(self):
        timing = json.loads(self.ampc("bench", *DIGITS, "--json", "--repeats", "5", "--threads", "2").stdout)
        self.assertEqual((timing["version"], timing["calls"]), (1, 5))
        self.assertTrue(0 < timing["least_ms"] <= timing["median_ms"])
        self.assertEqual(sum(kernel["macs"] for kernel in timing["kernels"]), timing["macs"])
        self.assertTrue(all(kernel["least_ms"] > 0 for kernel in timing["kernels"]))
        self.assertRegex(self.ampc("bench", *DIGITS, "--repeats", "5").stdout, r"(?s)GFLOP/s.*%4 nn.conv2d.* ms a call")
