"""The Python module, over the library in the build folder."""

import concurrent.futures
import copy
import gc
import json
import os
import pickle
import re
import signal
import sys

import numpy as np
import onnx
from command import AMPC, ROOT, CommandTest
from driver.models import DENSE, DIGITS, SAMPLES
from onnx import numpy_helper, parser

sys.path += [str(ROOT / "python"), str(ROOT / "tests/packaging")]
os.environ["AMPC_LIBRARY"] = str(AMPC.parent / "libampc.so")
import ampc  # noqa: E402
from digits import read_tensors, write_onnx  # noqa: E402

IMAGES = read_tensors("samples")["image"][:32]
RANDOM = np.random.default_rng(0)


def model_of(text, **weights):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(values, name) for name, values in weights.items())
    return model


def product(weights):
    return model_of("m (float[1, {}] x) => (float[1, {}] y) {{ y = MatMul(x, w) }}".format(*weights.shape), w=weights)


class Parameter:
    """Stands for a PyTorch tensor, which NumPy cannot take while it has a gradient or is bfloat16."""

    def __init__(self, values, dtype="torch.bfloat16", has_gradient=True):
        self.values, self.dtype, self.has_gradient, self.shape = values, dtype, has_gradient, np.shape(values)

    def detach(self):
        return Parameter(self.values, self.dtype, False)

    def cpu(self):
        return self

    def float(self):
        return Parameter(self.values, "torch.float32", self.has_gradient)

    def __array__(self, *_, **__):
        assert not self.has_gradient and self.dtype == "torch.float32"
        return np.array(self.values, np.float32)


class Compiling(CommandTest):
    def test_a_file_gives_what_the_command_gives(self):
        options = ["--cpu=cortex-m4", "--precision=fp16", "--max-ram=12K", "--features=-dsp,+strict-align"]
        self.ampc(*DIGITS, *options, "--reproducible", "-o", "net.o", "--report=net.json")
        (self.folder / "ours").mkdir()
        model = ampc.compile(DIGITS[0], self.folder / "ours/net.o", weights=DIGITS[2], cpu="cortex-m4", max_ram="12K",
                             precision="fp16", features=["-dsp", "+strict-align"], reproducible=True, narrow_io=False,
                             threads=None, report=self.folder / "ours/net.json")
        for name in "net.o", "net.h", "net.json":
            self.assertEqual((self.folder / "ours" / name).read_bytes(), (self.folder / name).read_bytes(), name)
        self.assertEqual(model.code, (self.folder / "net.o").read_bytes())
        self.assertEqual(model.header, self.read("net.h"))
        self.assertEqual(model.report, json.loads(self.read("net.json")))
        self.assertRegex(repr(model), "cortex-m4.* RAM ")
        with self.assertRaisesRegex(ampc.Error, "this machine cannot run code for cortex-m4"):
            model(IMAGES[:1])

    def test_every_kind_of_source(self):
        write_onnx(self.folder / "net.onnx")
        self.ampc("run", "net.onnx", "--precision=fp32", "--input", SAMPLES, "-o", "y.npy")
        proto = onnx.load(self.folder / "net.onnx")
        for source, weights in ((proto, None), (proto.SerializeToString(), None), (str(self.folder / "net.onnx"), None),
                                (DIGITS[0], read_tensors("digits"))):
            [found] = ampc.compile(source, weights=weights, precision="fp32")(IMAGES[3:4])
            np.testing.assert_array_equal(found, np.load(self.folder / "y.npy")[3:4])
        with self.assertRaisesRegex(ampc.Error, r"^model\.tflite: error"):
            ampc.compile(b"\0\0\0\0TFL3")
        with self.assertRaisesRegex(TypeError, "not dict"):
            ampc.compile({})

    def test_options_as_mappings_and_lists(self):
        source = model_of("""m (float[a, b] x, float gain, bool flip) => (float[a, b] y, float[a, b] z, float[a, b] u) {
            y = Mul(x, gain)  n = Neg(x)  z = Where(flip, n, x)  u = Relu(x) }""")
        model = ampc.compile(source, shape={"x": (2, "n")}, bound={"n": 5}, set={"gain": 0.5, "flip": True},
                             output=["y", "z"], precision="fp32")
        np.testing.assert_array_equal(model([[2], [4]]), [[[1], [2]], [[-2], [-4]]])
        with self.assertRaisesRegex(ampc.Error, "typo"):  # and no file of that name is written
            ampc.compile(source, shape={"x": (2, 2)}, output="typo")
        text = ampc.compile(source, shape={"x": np.array([2, 3])}, emit="ir", precision="fp32", weights={})
        self.assertIn(b"%x: Tensor[(2, 3), float32]", text.code)
        self.assertEqual((text.header, text.report), ("", {}))

    def test_a_list_of_weights_in_which_the_last_wins(self):
        path = self.write("net.ir", "def @main(%x: float32, %a: float32, %b: float32, %c: float32) {\n"
                                    "  %x + %a + %b + %c }")
        np.savez(self.folder / "c.npz", c=400.0)
        checkpoint = {"b": Parameter(30), "optimizer": {"rate": 0.1}, "labels": ["cat", "dog"], "none": []}
        model = ampc.compile(path, weights=[{"a": 1.0, "b": 2.0}, checkpoint, self.folder / "c.npz"], precision="fp32",
                             reproducible=np.True_, narrow_io=np.False_)
        self.assertEqual(model(Parameter(5000)), [5431])
        with self.assertRaisesRegex(ampc.Error, "'a' in <weights> has an element type"):
            ampc.compile(path, weights={"a": 1j})
        with self.assertRaisesRegex(TypeError, "cannot be pickled"):
            pickle.dumps(model)

    def test_a_model_with_the_options_of_an_application_can_be_called(self):
        (folder := self.folder / "m\u00fc \u6a21\u578b").mkdir()
        write_onnx(source := folder / "net 1.onnx")
        common = {"precision": "fp16", "reproducible": True}
        plain = ampc.compile(source, **common)
        for options in ({"cpu": ["armv8-a" if os.uname().machine == "aarch64" else "x86-64", "native"]},
                        {"ram": {"fast": "1K", "slow": 1 << 20}, "step_work": "16K", "hooks": True},
                        {"weights_out": folder / "w 1.bin"},
                        {"weights_section": ".qspi", "step_work": "16K", "self_test": True, "input": IMAGES},
                        {"max_ram": plain.report["ram_bytes"], "max_flash": plain.report["flash_bytes"]}):
            with self.subTest(options=list(options)):
                model = ampc.compile(source, **common, **options)
                np.testing.assert_array_equal(model(IMAGES[:1]), plain(IMAGES[:1]))
        self.assertGreater((folder / "w 1.bin").stat().st_size, plain.report["weight_bytes"] / 2)

    def test_errors_have_the_commands_message(self):
        path = self.write("bad.ir", "def @main(%x: Tensor[(2), float32]) {\n  nn.rellu(%x)\n}\n")
        with self.assertRaises(ampc.Error) as caught:
            ampc.compile(path)
        self.assertEqual(f"{caught.exception}\n", self.ampc(path, "-o", "net.o", status=1).stderr)
        error = pickle.loads(pickle.dumps(caught.exception))  # as from a pool of processes
        self.assertEqual(error.diagnostics[0][:4], ("error", 2, 3, None))
        self.assertNotIsInstance(error, ampc.UsageError)
        for options, message in (({"precison": "fp16"}, "did you mean '--precision'"), ({"threads": 0}, "a number"),
                                 ({"cpu": True}, "needs a value"), ({"name": "a\0b"}, "null character")):
            with self.assertRaisesRegex(ampc.UsageError, message):
                ampc.compile(path, **options)
        with self.assertRaisesRegex(ampc.UsageError, "tune needs a bound"):
            ampc.tune(path)

    def test_compare_tune_and_bench_give_data(self):
        np.save(self.folder / "x.npy", IMAGES)
        words, model = [*DIGITS, "--precision=bf16", "--input=x.npy"], {"weights": DIGITS[2], "precision": "bf16"}
        comparison = json.loads(self.ampc("compare", *words, "--json").stdout)
        buffer = np.empty_like(IMAGES[0])
        reusing = ({"image": np.copyto(buffer, image) or buffer[None]} for image in IMAGES)
        for samples in IMAGES, reusing, {"image": self.folder / "x.npy"}:
            self.assertEqual(ampc.compare(DIGITS[0], input=samples, **model), comparison)
        for samples, message in (([], "no samples"), (IMAGES[:0], "is empty"),
                                 ([{"image": 0}, {"x": 0}], "sample 1 has the inputs"),
                                 ([IMAGES[:1], IMAGES[:2]], r"sample 1 has shape \(2, 1, 8, 8\)")):
            with self.assertRaisesRegex(ampc.Error, message):
                ampc.compare(DIGITS[0], input=samples, **model)
        bound = comparison["error"] / 2
        with self.assertLogs("ampc") as logs:
            policy = ampc.tune(DIGITS[0], input={"image": IMAGES}, max_error=bound, **model)
        self.assertIn("widened", logs.output[-1])
        self.assertEqual(policy, json.loads(self.ampc("tune", *words, f"--max-error={bound}").stdout))
        self.assertLess(ampc.compare(DIGITS[0], input=IMAGES, policy=policy, **model)["error"], bound)
        self.assertEqual(ampc.bench(DIGITS[0], repeats=2, **model)["calls"], 2)

    def test_a_warning_points_at_its_caller(self):
        with self.assertWarnsRegex(ampc.ModelWarning, "seeded random data") as caught:
            ampc.compare(self.write("dense.ir", DENSE), precision="bf16")
        self.assertEqual(caught.filename, __file__)


class Calling(CommandTest):
    def compile(self, text, **options):
        return ampc.compile(self.write("net.ir", text), **{"precision": "fp32", **options})

    def test_arrays_of_every_layout_and_type(self):
        model = self.compile("""def @main(%x: Tensor[(2, 3), float32], %self: Tensor[(), int8]) {
            (%x + cast(%self, dtype="float32"), greater(%x, 2f), cast(%x, dtype="bfloat16"), %self) }""")
        x = np.arange(6).reshape(2, 3)
        for given in (x, x.tolist(), np.float32(x), np.float16(x), x.astype(">f4"), np.asfortranarray(x, np.float32),
                      np.float64(x[::-1, ::-1])[::-1, ::-1], np.frombuffer(b"." + np.float32(x).tobytes(), "f", 6, 1)):
            found = model(np.reshape(given, (2, 3)), -7)
            self.assertEqual([each.dtype for each in found], [np.float32, bool, np.float32, np.int8])
            np.testing.assert_equal(found, [x - 7, x > 2, x, -7])
        np.testing.assert_equal(model(self=1, x=x)[0], x + 1)
        np.testing.assert_equal(model(x, self=2)[0], x + 2)
        np.testing.assert_equal(model({"self": 3, "x": x})[0], x + 3)
        np.testing.assert_equal(found[0], x - 7)  # which later calls have not overwritten
        for inputs, message in (((x,), "has 2 inputs, but was given 1"), ((x, 0.5), "is int8, but was given float64"),
                                ((x.T, 0), "'x' has shape (2, 3), but was given (3, 2)"), ((x, 128), "cannot hold"),
                                ((x, [0]), "has shape (), but was given (1)"), ((x * 1j, 0), "given complex128"),
                                ((x, None), "given object"), ((np.zeros([1] * 20), 0), "has shape (2, 3)")):
            with self.assertRaisesRegex(ampc.Error, re.escape(message)):
                model(*inputs)
        with self.assertRaisesRegex(ampc.Error, re.escape("are ['self'], not ['x']")):
            model(x, x=x)

    def test_the_report_says_what_the_integers_of_a_quantized_model_mean(self):
        model = ampc.compile(model_of("m (int8[2] x) => (uint8[2] y) { f = DequantizeLinear(x, a, p)"
                                      " y = QuantizeLinear(f, b, q) }", a=np.float32(0.5), p=np.int8(-3),
                                      b=np.float32(0.25), q=np.uint8(100)))
        ports = model.report["inputs"] + model.report["outputs"]
        self.assertEqual([(port["scale"], port["zero_point"]) for port in ports], [(0.5, -3), (0.25, 100)])
        np.testing.assert_equal(model([-3, 1]), [[100, 108]])

    def test_lengths_come_from_the_shapes(self):
        model = self.compile("""def @main(%x: Tensor[(2, "n"), float32], %at: Tensor[("n"), int32]) {
            (concatenate((%x, %x), axis=1), check_index(%at, extents=[3])) }""", bound={"n": 9})
        for length in 9, 0, 4:
            x, at = np.float32(RANDOM.normal(size=(2, length))), np.arange(length) % 3
            np.testing.assert_equal(model(x, at), [np.hstack([x, x]), at])
        self.assertEqual(model([[], []], [])[1].shape, (0,))
        for inputs, message in (((np.ones((2, 10)), [0] * 10), "'x' has n=10, but the bound is 9"),
                                ((x, [0]), "'at' has shape (n) with n=4, but was given (1)"),
                                ((x, at + 1), "an index that is out of range")):
            with self.assertRaisesRegex(ampc.Error, re.escape(message)):
                model(*inputs)

    def test_a_cache_grows_until_it_is_reset(self):
        model = self.compile("""def @main(%x: Tensor[("n"), float32], %mask: Tensor[("past + n"), float32],
                                          %old: Tensor[("past"), float32]) {
            let %all = concatenate((%old, %x), axis=0);
            (%all * %mask, %all) }""", bound={"past": 4, "n": 3}, state={"output1": "old"}, threads=2)
        for _ in range(2):
            np.testing.assert_equal(model([1, 2], [1, 1]), [[1, 2]])
            np.testing.assert_equal(model([3], [2, 2, 2]), [[2, 4, 6]])
            with self.assertRaisesRegex(ampc.Error, re.escape("with past=3, n=1, but was given (1)")):
                model([4], [1])
            with self.assertRaisesRegex(ampc.Error, "longer than its bound"):
                model([8, 9], np.ones(5))
            np.testing.assert_equal(model([4], np.ones(4)), [[1, 2, 3, 4]])
            model.reset()

    def test_a_model_outlives_its_file_and_its_original(self):
        weights = np.float32(RANDOM.integers(-4, 5, (600, 600)))  # a file of this size is mapped
        onnx.save(product(weights), self.folder / "net.onnx")
        model = copy.copy(ampc.compile(self.folder / "net.onnx", precision="fp32"))
        self.write("net.onnx", "")
        gc.collect()
        with open("/proc/self/maps") as maps:
            self.assertNotIn("net.onnx", maps.read())
        np.testing.assert_equal(model(np.ones((1, 600))), [weights.sum(0, keepdims=True)])

    def test_threads_and_a_forked_process_share_a_model_that_has_threads_of_its_own(self):
        weights = np.float32(RANDOM.integers(-4, 5, (256, 512)))
        rows = RANDOM.integers(-4, 5, (200, 1, 256))
        before = len(os.listdir("/proc/self/task"))
        model = ampc.compile(product(weights), precision="fp32", threads=3)
        self.assertEqual(len(os.listdir("/proc/self/task")), before + 2)
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            np.testing.assert_equal([outputs[0] for outputs in pool.map(model, rows)], rows @ weights)
        if not (child := os.fork()):  # which has none of the model's threads
            signal.alarm(60)
            is_right = all((model(row)[0] == row @ weights).all() for row in rows)
            del model
            os._exit(not is_right)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_offloaded_code(self):
        weights = np.float32(RANDOM.integers(-4, 5, (64, 64)))
        model = ampc.compile(product(weights), precision="fp32", offload="dnnl")
        self.assertIn("model_init", model.header)
        np.testing.assert_equal(model(np.ones((1, 64))), [weights.sum(0, keepdims=True)])


class Manual(CommandTest):
    def test_the_examples_run(self):
        write_onnx(self.folder / "net.onnx")
        np.savez(self.folder / "samples.npz", image=IMAGES)
        for page in "README.md", "docs/python.md":
            blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
            self.assertTrue(blocks, page)
            script = self.write("example.py", "\n".join(blocks))
            self.execute(sys.executable, "-B", script, env={**os.environ, "PYTHONPATH": ROOT / "python"})
