"""Run-time lengths on any axis, and caches: one object, called at many lengths and held against NumPy."""

import ctypes
import itertools
import json
import re

import numpy as np
from command import ROOT, STRICT, CommandTest
from onnx import TensorProto, helper, numpy_helper, parser

BAD_INDEX, BAD_LENGTH = 6, 7
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return np.float32(RANDOM.normal(size=shape))


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def soiled_bytes(count):
    """As floats these are NaN, and as indices out of range."""
    room = np.full(count + 64, 0xFF, np.uint8)
    return room[-room.ctypes.data % 64 :][:count]


class Net:
    def __init__(self, test, *words):
        name = f"net{len(list(test.folder.glob('*.so')))}"
        test.ampc(*words, "--name=net", "-o", f"{name}.o", "--report=net.json")
        test.execute("cc", "-shared", f"{name}.o", "-o", f"{name}.so")
        self.report, self.header = json.loads(test.read("net.json")), test.read(f"{name}.h")
        self.library = ctypes.CDLL(str(test.folder / f"{name}.so"))
        self.state = [soiled_bytes(self.report["state_bytes"])] if self.report["state_bytes"] else []

    def reset(self):
        return self.library.net_reset(self.state[0].ctypes)

    def run(self, inputs, outputs, *lengths):
        memory = [*self.state, soiled_bytes(self.report["workspace_bytes"])]
        return self.library.net_run(*(array.ctypes for array in [*inputs, *outputs]), *map(ctypes.c_size_t, lengths),
                                    *(array.ctypes for array in memory))

    def check(self, inputs, wanted, *lengths, tolerance=2e-5):
        """Each output has one element more than it needs, which must stay as it was."""
        outputs = [np.full(want.size + 1, 77, port["dtype"])
                   for want, port in zip(wanted, self.report["outputs"], strict=True)]
        np.testing.assert_equal(self.run(inputs, outputs, *lengths), 0)
        for number, (got, want) in enumerate(zip(outputs, wanted, strict=True)):
            np.testing.assert_allclose(got, [*want.ravel(), got.dtype.type(77)], tolerance, tolerance,
                                       err_msg=f"output {number} at {lengths}")


# x is (3, n, 20), y is (m, 20), at is (2, n), and w is a constant (40, 20).
FORMS = {
    "nn.relu(nn.dense(%x, %w))": lambda x, y, at, w: np.maximum(x @ w.T, 0),
    "nn.dense(%x, %y)": lambda x, y, at, w: x @ y.T,
    "nn.dense(%w, %y)": lambda x, y, at, w: w @ y.T,
    "nn.matmul(nn.softmax(nn.dense(%x, %y)), %y)": lambda x, y, at, w: softmax(x @ y.T) @ y,
    "nn.batch_matmul(%x, %x, transpose_a=True, transpose_b=False)": lambda x, y, at, w: x.transpose(0, 2, 1) @ x,
    "nn.batch_matmul(reshape(%y, newshape=[-1, 4, 5]), reshape(%y, newshape=[-1, 4, 5]), transpose_b=True)":
        lambda x, y, at, w: y.reshape(-1, 4, 5) @ y.reshape(-1, 4, 5).transpose(0, 2, 1),
    "transpose(%x, axes=[2, 0, 1])": lambda x, y, at, w: x.transpose(2, 0, 1),
    "nn.softmax(%x, axis=1)": lambda x, y, at, w: softmax(x, 1),
    "sum(transpose(%y) * 2f, axis=[0])": lambda x, y, at, w: 2 * y.sum(1),
    "mean(%x, axis=[0, 1])": lambda x, y, at, w: x.mean((0, 1)),
    "argmax(nn.dense(%x, %y), axis=[2])": lambda x, y, at, w: (x @ y.T).argmax(2),
    'mean(cast(%at, dtype="int64") * 1000i64, axis=[1])': lambda x, y, at, w: 1000 * at.sum(1) // at.shape[1],
    "reverse(%x, axis=1)": lambda x, y, at, w: x[:, ::-1],
    "cumsum(%x, axis=1)": lambda x, y, at, w: x.cumsum(1),
    "concatenate((%y, %w, exp(%y)))": lambda x, y, at, w: np.concatenate([y, w, np.exp(y)]),
    "concatenate((nn.dense(%w, %y), %w, transpose(nn.dense(%y, %w))), axis=1)":
        lambda x, y, at, w: np.concatenate([w @ y.T, w, w @ y.T], 1),
    'take(%w, %at, axis=0, mode="fast")': lambda x, y, at, w: w[at],
    "length.take(%x, -1, axis=1)": lambda x, y, at, w: x[:, -1],
    "length.limit(%w, length.of(%y, axis=0), axis=0) + %y": lambda x, y, at, w: w[: len(y)] + y,
    "nn.dense(%x, length.limit(%w, length.of(%y, axis=0), axis=0))": lambda x, y, at, w: x @ w[: len(y)].T,
    "nn.max_pool1d(expand_dims(%y, axis=1), pool_size=[2], strides=[2])": lambda x, y, at,
         w: y.reshape(-1, 10, 2).max(2),
}


class AnyAxisTest(CommandTest):
    def test_each_form_at_many_lengths(self):
        w = normal(40, 20) / 4
        np.savez(self.folder / "weights.npz", w=w)
        self.write("forms.ir", f"""def @main(%x: Tensor[(3, "n", 20), float32], %y: Tensor[("m", 20), float32],
                                             %at: Tensor[(2, "n"), int32], %w) {{ ({", ".join(FORMS)}) }}""")
        for flags in ["--threads=3"], ["--imitate=cortex-m55", "--max-ram=400K"]:
            net = Net(self, "forms.ir", "--weights=weights.npz", "--bound=n=70", "--bound=m=37", "--precision=fp32",
                      *flags)
            for n, m in (1, 1), (2, 37), (70, 3), (16, 17), (33, 32), (69, 36), (7, 15):
                inputs = normal(3, n, 20) / 2, normal(m, 20) / 2, np.int32(RANDOM.integers(0, 40, (2, n)))
                net.check(inputs, [form(*inputs, w) for form in FORMS.values()], n, m)

    def test_winograd_takes_a_batch_of_any_size(self):
        w = normal(3, 3, 64, 64) / 24
        np.savez(self.folder / "weights.npz", w=w)
        self.write("wide.ir", """def @main(%x: Tensor[("n", 18, 20, 64), float32], %w) {
                                   nn.conv2d(%x, %w, padding=[1, 1], data_layout="NHWC", kernel_layout="HWIO") }""")
        net = Net(self, "wide.ir", "--weights=weights.npz", "--bound=n=5", "--precision=fp32")
        self.assertTrue(any(step["winograd"] for step in net.report["steps"]))
        for n in 1, 5, 2:
            x = normal(n, 18, 20, 64)
            padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
            windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
            net.check([x], [np.tensordot(windows, w, [(4, 5, 3), (0, 1, 2)])], n, tolerance=1e-4)


def windows(x, taps, stride, before, after):
    padded = np.pad(x, [(0, 0), (0, 0), (before, after)])
    return np.lib.stride_tricks.sliding_window_view(padded, taps, 2)[:, :, ::stride]


def onnx_model(graph, **constants):
    """The outputs in the text have no types."""
    graph = re.sub(r"(?<==> \()[^)]*", lambda names: re.sub(r"\w+", r"float[] \g<0>", names[0]), graph)
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]> model {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    return model.SerializeToString()


class AlongTimeTest(CommandTest):
    def test_a_convolution_a_pool_and_a_recurrent_layer_follow_the_length(self):
        constants = {"taps": normal(6, 4, 3) / 3, "w": normal(2, 5, 6) / 3, "r": normal(2, 5, 5) / 3}
        nodes = [helper.make_node("Conv", ["x", "taps"], ["sums"], pads=[4, 0], dilations=[2]),
                 helper.make_node("MaxPool", ["sums"], ["peaks"], kernel_shape=[2], pads=[0, 1]),
                 helper.make_node("GlobalAveragePool", ["peaks"], ["mean"]),
                 helper.make_node("Transpose", ["peaks"], ["rows"], perm=[0, 2, 1]),
                 helper.make_node("RNN", ["rows", "w", "r"], ["y"], direction="bidirectional", layout=1)]
        graph = helper.make_graph(nodes, "time", [helper.make_tensor_value_info("x", TensorProto.FLOAT, [2, 4, "n"])],
                                  [helper.make_empty_tensor_value_info(name) for name in ("mean", "y")],
                                  [numpy_helper.from_array(value, name) for name, value in constants.items()])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        words = [self.write("time.onnx", model.SerializeToString()), "--bound=n=21"]
        net = Net(self, *words, "--precision=fp32")
        for n in 1, 21, 2, 7:
            x = normal(2, 4, n)
            padded = np.pad(x, [(0, 0), (0, 0), (4, 0)])
            sums = sum(constants["taps"][..., tap] @ padded[..., 2 * tap : 2 * tap + n] for tap in range(3))
            peaks = np.maximum(sums, np.concatenate([sums[..., 1:], sums[..., -1:]], 2))
            y = np.zeros((2, n, 2, 5))
            for way, (w, r) in enumerate(zip(constants["w"], constants["r"], strict=True)):
                h = np.zeros((2, 5))
                for time in reversed(range(n)) if way else range(n):
                    h = y[:, time, way] = np.tanh(peaks[..., time] @ w.T + h @ r.T)
            net.check([x], [peaks.mean(2), y], n)
        self.write("stored.json", '{"version": 2, "precision": "fp32", "graph": "4a1e6b4e65b8d88a"}')
        Net(self, *words, "--policy=stored.json").check([x], [peaks.mean(2), y], n)
        np.save(self.folder / "x.npy", x)
        Net(self, *words, "--precision=int8", "--input=x.npy").check([x], [peaks.mean(2), y], n, tolerance=0.15)

    def test_strides_and_slices_shorten_the_length(self):
        taps, each = normal(6, 4, 3) / 3, normal(6, 1, 4) / 2
        model = onnx_model("""(float[2, 4, n] x) => (sums, peaks, means, odd, back, half, rest, kept) {
            same, kept = Dropout(x)
            sums = Conv<strides = [2], auto_pad = "SAME_LOWER">(x, taps)
            deep = Conv<group = 6, pads = [0, 1]>(sums, each)
            peaks = MaxPool<kernel_shape = [2], strides = [2], ceil_mode = 1>(deep)
            means = AveragePool<kernel_shape = [3], strides = [3], pads = [1, 2]>(x)
            later = Slice(x, one, end, two)  earlier = Slice(x, zero, last, two)  steps = Sub(later, earlier)
            odd = Slice(steps, one, end, two, two)
            back = Slice(x, last, start, two, last)
            size = Shape<start = 2>(x)  middle = Div(size, two)  half = Slice(x, zero, middle, two)
            rest = Slice(x, middle, end, two)
        }""", taps=taps, each=each, zero=[0], one=[1], two=[2], last=[-1], end=[2**62], start=[-2**62])
        words = [self.write("strides.onnx", model), "--bound=n=22"]
        self.ampc(*words, "--emit=ir", "-o", "printed.ir")
        for net in Net(self, *words, "--precision=fp32"), Net(self, "printed.ir", "--precision=fp32", "--threads=2"):
            self.assertIn('"peaks": float32 (2, 6, (n + 3)/4 - 1)', net.header)
            self.assertIn("from 3 up to this", net.header)
            for n in 22, 3, 5, 6, 21, 12:
                x = normal(2, 4, n)
                sums = np.einsum("bctk,ock->bot", windows(x, 3, 2, 1, n % 2), taps)
                deep = (windows(sums, 4, 1, 0, 1) * each).sum(3) if n > 3 else np.zeros((2, 6, 0))
                means = windows(x, 3, 3, 1, 2).sum(3) / windows(np.ones_like(x), 3, 3, 1, 2).sum(3).clip(1)
                peaks = np.maximum.reduceat(deep, np.arange(0, deep.shape[2], 2), 2)
                net.check([x], [sums, peaks, means, np.diff(x)[..., 1::2], x[..., ::-1], x[..., : n // 2],
                                x[..., n // 2 :], np.ones_like(x)], n)
            self.assertEqual(net.run([x], [normal(400)] * 8, 2), BAD_LENGTH)
        np.save(self.folder / "x.npy", x[..., :2])
        self.assert_refused(["run", *words, "--input=x.npy", "-o", "y.npz"], "n=2, but the model needs at least 3")

    def test_a_causal_mask_ends_with_the_last_key(self):
        model = onnx_model("""(float[1, n, 4] q, float[1, 5, 4] k) => (y) {
            y = com.microsoft.MultiHeadAttention<num_heads = 1, unidirectional = 1>(q, k, k) }""")
        net = Net(self, self.write("causal.onnx", model), "--bound=n=6", "--precision=fp32")
        for n in 2, 5, 6:
            q, k = normal(n, 4), normal(5, 4)
            net.check([q, k], [softmax(np.where(np.tri(n, 5, max(5 - n, 0)), q @ k.T / 2, -np.inf)) @ k], n)

    def test_what_would_take_the_bound_for_the_length_is_refused(self):
        for statements, phrase in [
            ("y = com.microsoft.MultiHeadAttention<num_heads = 1>(x, x, x)", "attention without a scale"),
            ("none = Slice(x, zero, zero, zero)  y = Shape(none)", "Shape of an empty part"),
            ("y = MaxPool<kernel_shape = [1], strides = [2], ceil_mode = 1>(x)", "last window may lie in the padding"),
            ('y = AveragePool<kernel_shape = [3], strides = [2], auto_pad = "SAME_UPPER">(x)', "auto_pad and a stride"),
            ("""a = MaxPool<kernel_shape = [1], strides = [2]>(x)  b = MaxPool<kernel_shape = [1], strides = [3]>(x)
                y = Concat<axis = 2>(a, b)""", "concatenate of (1, 2, (n + 1)/2) and (1, 2, (n + 2)/3)"),
        ]:
            self.write("bad.onnx", onnx_model(f"(float[1, 2, n] x) => (y) {{ {statements} }}", zero=[0]))
            self.assert_refused(["bad.onnx", "--bound=n=9", "-o", "bad.o"], phrase)


HEADS, SHARED_HEADS, WIDTH, TOKENS, POSITIONS = 6, 2, 8, 11, 64
WEIGHTS = {"table": normal(TOKENS, 24), "places": normal(POSITIONS, 24), "wq": normal(24, HEADS * WIDTH) / 5,
           "wk": normal(24, SHARED_HEADS * WIDTH) / 5, "wv": normal(24, SHARED_HEADS * WIDTH) / 5}

# One layer of attention as PyTorch exports it: sizes come from Shape, heads are repeated, and the keys are scaled.
DECODER = """
    ids_shape = Shape ids; seq = Gather ids_shape one; past_shape = Shape past.key; past = Gather past_shape two
    total = Add past seq; totals = Unsqueeze total [0]; pasts = Unsqueeze past [0]; seqs = Unsqueeze seq [0]
    words = Gather table ids; where = Slice places pasts totals [0]; x = Add words where
    q_shape = Concat [1] seqs [6,8]; q1 = MatMul x wq; q2 = Reshape q1 q_shape; q3 = Transpose q2; q = Mul q3 scale
    k1 = MatMul x wk; k2 = Reshape k1 [0,-1,2,8]; k = Transpose k2; present.key = Concat past.key k
    v1 = MatMul x wv; v2 = Reshape v1 [0,-1,2,8]; v = Transpose v2; present.value = Concat past.value v
    repeated = Concat [1,2,3] totals [8]; joined = Concat [1,6] totals [8]
    k4 = Unsqueeze present.key [2]; k5 = Expand k4 repeated; k6 = Reshape k5 joined; k7 = Transpose k6
    keys = Mul k7 scale
    v4 = Unsqueeze present.value [2]; v5 = Expand v4 repeated; values = Reshape v5 joined
    columns = Range zero total one; positions = Range past total one; rows = Unsqueeze positions [1]
    is_later = Greater columns rows; is_hidden = Not mask; hides = Or is_later is_hidden
    scores = MatMul q keys; masked = Where hides lowest scores; shares = Softmax masked; y = MatMul shares values
    last = Slice y [-1] [9223372036854775807] [2]
"""


def decoder():
    constants = {**WEIGHTS, "zero": 0, "one": 1, "two": 2, "scale": np.float32(0.6), "lowest": np.float32(-1e30)}
    nodes = []
    for statement in DECODER.strip().replace("\n", ";").split(";"):
        output, _, op, *inputs = statement.split()
        constants |= {name: json.loads(name) for name in inputs if name.startswith("[")}
        attributes = {"Concat": {"axis": 2 if output.startswith("present") else 0},
                      "Transpose": {"perm": [0, 1, 3, 2] if output == "k7" else [0, 2, 1, 3]}}
        nodes.append(helper.make_node(op, inputs, [output], **attributes.get(op, {})))
    cache = TensorProto.FLOAT, [1, SHARED_HEADS, "past", WIDTH]
    inputs = {"ids": (TensorProto.INT64, [1, "seq"]), "mask": (TensorProto.BOOL, [1, "past + seq"]), "past.key": cache,
              "past.value": cache}
    graph = helper.make_graph(nodes, "decoder", [helper.make_tensor_value_info(name, *inputs[name]) for name in inputs],
                              [helper.make_empty_tensor_value_info(name)
                               for name in ("y", "last", "present.key", "present.value")],
                              [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()


def attend(ids, mask):
    x = WEIGHTS["table"][ids] + WEIGHTS["places"][: len(ids)]
    q, k, v = ((x @ WEIGHTS[name]).reshape(len(ids), -1, WIDTH).transpose(1, 0, 2) for name in ("wq", "wk", "wv"))
    k, v = (np.repeat(each, HEADS // SHARED_HEADS, 0) for each in (k, v))
    return softmax(np.where(np.tri(len(ids), dtype=bool) & mask, 0.36 * q @ k.transpose(0, 2, 1), -np.inf)) @ v


class CacheTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.model = [self.write("decoder.onnx", decoder()), "--bound=past=40", "--bound=seq=19",
                      "--state=present.*=past.*"]
        self.ids, self.mask = RANDOM.integers(0, TOKENS, 40), np.arange(40) % 7 != 3

    def feed(self, net, first, end, tolerance=2e-5):
        want = attend(self.ids, self.mask)[:, first:end]
        net.check([self.ids[first:end], self.mask[:end]], [want, want[:, -1]], end - first, tolerance=tolerance)

    def test_prompts_and_single_tokens_give_what_one_long_call_would(self):
        self.ampc(*self.model, "--emit=ir", "-o", "printed.ir")
        builds = [([*self.model, "--precision=bf16"], 0.03), (["printed.ir", "--precision=fp32"], 2e-5),
                  (self.model, 0.03)]
        for words, tolerance in builds:
            net = Net(self, *words)
            for cuts in [0, 5, 6, 7, 26, 27, 40], [0, 1, 17, 20]:
                self.assertEqual(net.reset(), 0)
                for first, end in itertools.pairwise(cuts):
                    self.feed(net, first, end, tolerance)

    def test_a_call_that_fails_leaves_the_cache_as_it_was(self):
        net = Net(self, *self.model, "--precision=fp32")
        self.assertIn("float *last, size_t seq, void *state, void *workspace", net.header)
        self.assertIn('"mask": bool (1, past + seq)', net.header)
        outputs = [np.zeros(4096, np.float32)] * 2
        self.assertEqual(net.run([self.ids, self.mask], outputs, 1), BAD_LENGTH)  # it was never reset
        net.reset()
        self.feed(net, 0, 19)
        self.feed(net, 19, 38)
        saved = net.state[0].copy()
        self.assertEqual(net.run([self.ids, self.mask], outputs, 3), BAD_LENGTH)
        self.assertEqual(net.run([self.ids + TOKENS, self.mask], outputs, 1), BAD_INDEX)
        np.testing.assert_array_equal(net.state[0], saved)
        self.feed(net, 38, 40)

    def test_the_cache_is_never_copied(self):
        """Attention reads it, and two calls append to it."""
        for precision in "fp32", "bf16", "auto":
            kernels, calls = self.ampc(*self.model, f"--precision={precision}", "--emit=plan").stdout.split("\nrun:\n")
            readers = re.findall(r"kernel (\d+).*reads [^;]*state", calls)
            self.assertEqual([re.search(f"kernel {number}: (\\w+)", kernels)[1] for number in readers],
                             ["bundle"])
            self.assertEqual(len(re.findall("writes .*state", calls)), 2)

    def test_a_cache_may_be_replaced_by_a_tensor_of_another_length(self):
        self.write("last.ir", """def @main(%x: Tensor[(2, "n"), float32], %old: Tensor[(2, "kept"), float32]) {
                                   (%x * 2f, sum(%old, axis=[1])) }""")
        net = Net(self, "last.ir", "--bound=n=9", "--bound=kept=5", "--state=output0=old", "--precision=fp32")
        old = np.zeros((2, 0))
        net.reset()
        for n in 3, 5, 0, 1, 2:
            x = normal(2, n)
            net.check([x], [old.sum(1)], n)
            old = 2 * x
        self.assertEqual(net.run([normal(2, 6)], [normal(2)], 6), BAD_LENGTH)

    def test_run_takes_samples_as_calls_until_the_cache_is_full(self):
        self.write("sum.ir", """def @main(%x: Tensor[(1, 2), float32], %old: Tensor[("past", 2), float32]) {
                                  %0 = concatenate((%old, %x)); (%0, mean(%0, axis=[0])) }""")
        np.save(self.folder / "x.npy", np.float32([[2, 0], [4, 2], [0, 7]]))
        words = ["run", "sum.ir", "--state=output0=old", "--precision=fp32", "--input=x.npy", "-o", "y.npy"]
        self.ampc(*words, "--bound=past=3")
        np.testing.assert_allclose(np.load(self.folder / "y.npy"), [[2, 0], [3, 1], [2, 3]])
        self.assert_refused([*words, "--bound=past=2"], "sample 2 leads to a state that is longer than its bound")
        self.assert_refused(["bench", *words[1:5], "--bound=past=2"], "sample 2 leads to a state that is longer")
        timing = json.loads(self.ampc("bench", *words[1:5], "--bound=past=3", "--repeats=9", "--json").stdout)
        self.assertTrue(all(kernel["least_ms"] > 0 for kernel in timing["kernels"]))
        np.savez(self.folder / "in.npz", ids=np.zeros((2, 3), np.int64), mask=np.ones((2, 3), bool))
        self.assert_refused(["run", *self.model, "--precision=fp32", "--input=in.npz", "-o", "out.npz"],
                            "'mask' grows with the state")

    def test_the_text_example_feeds_its_own_tokens_back(self):
        """A token is a character here, and 2 ends a turn. The end of the prompt has 33."""
        self.ampc(ROOT / "tests/driver/echo.ir", "--state=present=past", "-o", "smollm2.o")
        self.execute("cc", *STRICT, "-I.", ROOT / "examples/text/main.c", "smollm2.o", "-o", "answer")
        self.write("vocabulary.bin", b"".join(bytes([1, token]) for token in range(128)))
        self.assertEqual(self.execute("./answer", "vocabulary.bin", "hi\2").stdout, "hi\n")
        self.assertRegex(self.execute("./answer", "vocabulary.bin", "hi!", status=1).stdout,
                         r"(?s)^hi!<.* \[the cache is full]")
