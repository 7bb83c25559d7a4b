"""The TensorFlow Lite reader: every builtin's values, quantized weights, shapes, state, loops and refusals."""

import re

import numpy as np
import tflite_cases as cases
from command import ROOT, CommandTest
from tflite_cases import FED, MATRIX, State, X, floats, integers
from tflite_writer import Model, Subgraph, vector

LAYERS = cases.LAYERS + cases.MEDIAPIPE
FAMILIES = [cases.ELEMENTWISE, LAYERS, cases.REDUCTIONS, cases.SHAPES, cases.SLICES, cases.RECURRENT]
BYTES = np.arange(-6, 6, dtype=np.int8).reshape(3, 4)


def model_of(rows):
    """One model that has every row, with the values of its inputs and its wanted outputs by name."""
    model, fed, wanted = Model(), dict(FED), {}
    graph = model.main
    tensors = {id(value): graph.input(value, name) for name, value in FED.items()}
    for number, (builtin, inputs, options, results) in enumerate(rows):
        for value in inputs:
            if isinstance(value, State):
                name = f"state{len(fed)}"
                fed[name], tensors[id(value)] = value, graph.tensor(value, name, variable=True)
        first = len(graph.outputs)
        for i, want in enumerate(results if isinstance(results, list) else [results]):
            want = wanted[f"{builtin} {number}.{i}"] = floats(want) if want.dtype.kind == "f" else want
            graph.outputs.append(graph.tensor(want, f"{builtin} {number}.{i}"))
        graph.operator(builtin, [tensors.get(id(value), value) for value in inputs], graph.outputs[first:], **options)
    return model, fed, wanted


def single(builtin, *others, x=X, y=X, properties=None, **options):
    """A model that is y = builtin(x, others...). `properties` are those of x."""
    model = Model()
    graph = model.main
    inputs = [graph.input(x, "x", **(properties or {})), *others]
    graph.outputs = [graph.operator(builtin, inputs, [graph.tensor(y, "y")], **options)]
    return model


def quantized_dense(weight, **quantization):
    model = Model()
    graph = model.main
    inputs = [graph.input(X, "x"), graph.constant(weight, **quantization), None]
    graph.outputs = [graph.operator("FULLY_CONNECTED", inputs, [graph.tensor(X[:, :3], "y")])]
    return model


class TfliteCase(CommandTest):
    def evaluate(self, model, inputs, *flags):
        self.write("model.tflite", model.encode())
        np.savez(self.folder / "in.npz", **inputs)
        self.ampc("run", "model.tflite", "--precision=fp32", "--input=in.npz", "-o", "out.npz", *flags)
        with np.load(self.folder / "out.npz") as outputs:
            return dict(outputs)

    def assert_close(self, got, want):
        self.assertEqual(got.shape, want.shape)
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=1e-5)

    def refuse(self, model, *phrases, flags=()):
        self.write("model.tflite", model if isinstance(model, bytes) else model.encode())
        self.assert_refused(["model.tflite", "--emit=ir", "-o", "model.ir", *flags], *phrases)


class BuiltinTest(TfliteCase):
    def test_values(self):
        for rows in FAMILIES:
            model, fed, wanted = model_of(rows)
            outputs = self.evaluate(model, fed)
            for name, want in wanted.items():
                with self.subTest(name):
                    self.assertEqual(outputs[name].dtype, want.dtype)
                    self.assert_close(outputs[name], want)

    def test_a_spectrum_leads_back_to_floats(self):
        """The lengths pad or crop the signal. A height of 1 is what tf.signal.stft gives."""
        model, wanted = Model(), {}
        graph = model.main
        cube = graph.input(cases.CUBE, "cube")
        for signal, lengths in (cases.CUBE[:, :, None], [1, 6]), (cases.CUBE, [2, 8]), (cases.CUBE, [5, 3]):
            want = np.fft.rfft2(signal, lengths).astype(np.complex64)
            shaped = graph.operator("RESHAPE", [cube, integers(signal.shape)], [graph.tensor(signal)])
            spectrum = graph.operator("RFFT2D", [shaped, integers(lengths)], [graph.tensor(want)])
            squeezed = graph.operator("SQUEEZE", [spectrum], [graph.tensor(want.squeeze())])
            for builtin, part in ("COMPLEX_ABS", np.abs), ("REAL", np.real), ("IMAG", np.imag):
                name = f"{builtin} {lengths}"
                wanted[name] = part(want.squeeze())
                graph.outputs.append(graph.operator(builtin, [squeezed], [graph.tensor(wanted[name], name)]))
        outputs = self.evaluate(model, {"cube": cases.CUBE})
        for name, want in wanted.items():
            self.assert_close(outputs[name], want)
        graph.outputs.append(spectrum)
        graph.operator("NEG", [spectrum], [graph.tensor(want, "negated")])
        graph.operator("REAL", [cube], [graph.tensor(X, "real")])
        self.refuse(model, "a complex output", "complex64 tensors, in 'negated'", "REAL of other types")

    def test_shapes_and_slices_follow_a_run_time_length_and_not_its_bound(self):
        model, x, table = Model(), MATRIX, cases.normal(8, 4)
        graph, wanted = model.main, {}
        given = graph.input(x, "x", signature=[-1, 4])

        def call(builtin, inputs, want, **options):
            name = f"{builtin} {len(wanted)}"
            wanted[name] = want
            graph.outputs.append(graph.operator(builtin, inputs, [graph.tensor(want, name)], **options))
            return graph.outputs[-1]

        def cut(source, begin, end, want, **masks):
            return call("STRIDED_SLICE", [source, integers([begin]), end, integers([1])], want, **masks)

        shape = call("SHAPE", [given], integers(x.shape), out_type=2)
        rows, none = cut(shape, 0, integers([1]), integers([len(x)])), integers([0])
        size = call("REDUCE_PROD", [shape, none], integers([x.size]), keep_dims=1)
        call("RESHAPE", [given, size], x.ravel())
        call("FILL", [shape, floats(2)], 0 * x + 2)
        both = call("BROADCAST_ARGS", [integers([2, 1, 4]), shape], integers([2, *x.shape]))
        call("BROADCAST_TO", [given, both], np.stack([x, x]))
        count = call("RESHAPE", [rows, integers([])], integers(len(x)))
        call("RANGE", [integers(0), count, integers(1)], integers(range(len(x))))
        cut(table, 0, rows, table[: len(x)])
        cut(given, -1, none, x[-1], shrink_axis_mask=1)
        joined = call("CONCATENATION", [given, table], np.concatenate([x, table]))
        cut(joined, 0, integers([8]), np.concatenate([x, table])[:8])
        call("SLICE", [joined, integers([2, 0]), integers([-1, 4])], np.concatenate([x, table])[2:])
        call("GATHER", [given, integers([1, 0])], x[[1, 0]])
        call("STRIDED_SLICE", [given, none, none, integers([-1])], x[::-1], begin_mask=1, end_mask=1)
        twice = call("CONCATENATION", [given, call("NEG", [given], -x)], np.concatenate([x, -x]))
        wanted |= {"front": x, "back": -x, "head": x[:1], "tail": x[1:]}
        graph.outputs += [graph.tensor(x, name) for name in ("front", "back", "head", "tail")]
        graph.operator("SPLIT", [integers(0), twice], graph.outputs[-4:-2], num_splits=2)
        graph.operator("SPLIT_V", [given, integers([1, -1]), integers(0)], graph.outputs[-2:], num_splits=2)
        flags = "--shape=x=t,4", "--bound=t=8"
        outputs = self.evaluate(model, {"x": x}, *flags)
        for name, want in wanted.items():
            with self.subTest(name):
                self.assert_close(outputs[name], want)

    def test_same_padding_follows_a_run_time_length(self):
        taps, model = cases.normal(3, 1, 5, 2), Model()
        graph = model.main
        x = graph.input(cases.normal(1, 1, 1, 2), "x", signature=[1, 1, -1, 2])
        steps = dict(stride_w=3, stride_h=1)
        graph.outputs = [graph.operator("CONV_2D", [x, taps, None], [graph.tensor(X, "sums")], **steps),
                         graph.operator("MAX_POOL_2D", [x], [graph.tensor(X, "peaks")], filter_width=2, filter_height=1,
                                        **steps)]
        for length in 1, 8, 9:
            given = {"x": cases.normal(1, 1, length, 2) - 3}
            outputs = self.evaluate(model, given, "--shape=x=1,1,t,2", "--bound=t=10")
            for name, want in self.evaluate(model, given, f"--shape=x=1,1,{length},2").items():
                self.assert_close(outputs[name], want)

    def test_a_size_that_equals_a_bound_is_not_taken_for_the_length(self):
        image = cases.normal(1, 6, 2, 2)
        for builtin, others in [("RESIZE_NEAREST_NEIGHBOR", [integers([12, 4])]), ("RESHAPE", [integers([24])]),
                                ("BROADCAST_TO", [integers([2, 6, 2, 2])]),
                                ("DYNAMIC_UPDATE_SLICE", [image, integers([0] * 4)]),
                                ("TRANSPOSE_CONV", [cases.normal(2, 1, 1, 2), 0])]:
            model = single(builtin, *others, x=image, properties={"signature": [1, -1, 2, 2]})
            self.refuse(model, builtin, "a run-time length", flags=["--shape=x=1,t,2,2", "--bound=t=6"])

    def test_a_policy_stored_for_a_slice_at_the_bound_applies(self):
        model = Model()
        graph = model.main
        parts = [graph.input(MATRIX, "first"), graph.input(MATRIX, "x", signature=[-1, 4])]
        joined = graph.operator("CONCATENATION", parts, [graph.tensor(np.concatenate([MATRIX, MATRIX]), "j")])
        ranges = [integers([number]) for number in (0, 2, 1)]
        graph.outputs = [graph.operator("STRIDED_SLICE", [joined, *ranges], [graph.tensor(MATRIX[:2], "y")])]
        flags = "--shape=x=t,4", "--bound=t=8", "--policy=policy.json"
        self.write("policy.json", '{"version": 2, "graph": "0f8a7223591d67cd"}')
        self.assert_close(self.evaluate(model, {"first": MATRIX, "x": -MATRIX}, *flags)["y"], MATRIX[:2])
        self.write("policy.json", '{"version": 2, "graph": "0123456789abcdef"}')
        self.assert_refused(["model.tflite", "--emit=amp", *flags], "made for a different graph")

    def test_each_builtin_of_the_manual_has_a_case(self):
        """A unit test holds the manual's list equal to the table."""
        manual = (ROOT / "docs/importing.md").read_text(encoding="utf-8")
        listed = set(re.findall(r"`(\w+)`", manual.split("### Builtins\n")[1].split("\n#")[0]))
        apart = {"QUANTIZE", "IF", "WHILE", "CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE", "DENSIFY"}
        apart |= {"RFFT2D", "COMPLEX_ABS", "REAL", "IMAG"}
        self.assertEqual(listed, apart | {row[0] for rows in FAMILIES for row in rows if row[0].isupper()})

    def test_int8_weights_are_dequantized(self):
        for quantization, weight in [
            (dict(scales=[0.5], zero_points=[0]), BYTES / 2),
            (dict(scales=[1, 2, 3], zero_points=[0, 1, -1]), (BYTES - [[0], [1], [-1]]) * [[1], [2], [3]]),
            (dict(scales=[1, 2, 3, 4], zero_points=[0] * 4, axis=1), BYTES * [1, 2, 3, 4]),
        ]:
            with self.subTest(**quantization):
                self.assert_close(self.evaluate(quantized_dense(BYTES, **quantization), {"x": X})["y"], X @ weight.T)

    def test_hybrid_operators_read_uint8_weights_as_signed(self):
        image, bias = X.reshape(1, 2, 1, 4), floats([0, 0, 0])
        for builtin, x, others, want, options in [
            ("FULLY_CONNECTED", X, [None], X @ BYTES.T, {}),
            ("CONV_2D", image, [bias], image @ BYTES.T, cases.window_options(cases.VALID, 1, 1)),
            ("EMBEDDING_LOOKUP", integers([0, 2]), [], BYTES[::2], {}),
        ]:
            with self.subTest(builtin):
                model = Model()
                graph, stored = model.main, BYTES.view(np.uint8)
                weight = graph.constant(stored[:, None, None] if x is image else stored, scales=[0.5], zero_points=[0])
                y = graph.operator(builtin, [graph.input(x, "x"), weight, *others], [graph.tensor(X, "y")], **options)
                graph.outputs = [y, graph.operator("DEQUANTIZE", [weight], [graph.tensor(X, "unsigned")])]
                outputs = self.evaluate(model, {"x": x})
                self.assert_close(outputs["y"], want / 2)
                self.assert_close(outputs["unsigned"].ravel(), stored.ravel() / 2)

    def test_a_mean_of_integers_does_not_overflow(self):
        for x, want in (integers([2e9, 2e9, 2e9, 1]), 1_500_000_000), (integers([-2e9, -2e9 - 1]), -2_000_000_000):
            self.assertEqual(self.evaluate(single("MEAN", integers([0]), x=x, y=x), {"x": x})["y"], want)

    def test_sparse_constants(self):
        def compressed(segments, places):
            segments, places = {0: vector(segments, np.uint16)}, {0: bytes(places)}
            return {0: np.int8(1), 2: np.uint8(2), 3: segments, 4: np.uint8(3), 5: places}

        def sparse(values, order, blocked, *levels):
            model = Model()
            graph = model.main
            weight = graph.constant(floats(values))
            levels = [{1: np.int32(level)} if isinstance(level, int) else level for level in levels]
            graph.tensors[weight] |= {0: vector(X.shape), 6: {0: vector(order), 1: vector(blocked), 2: levels}}
            dense = graph.operator("DENSIFY", [weight], [graph.tensor(X)])
            graph.outputs = [graph.operator("ADD", [graph.input(X, "x"), dense], [graph.tensor(X, "y")])]
            return model

        for model in [
            sparse([1, 2, 3], [0, 1], None, 2, compressed([0, 2, 3], [0, 1, 3])),
            sparse([1, 2, 3], [1, 0], None, 4, compressed([0, 1, 2, 2, 3], [0, 0, 1])),
            sparse([1, 2, 0, 3], [0, 1, 2], [1], 2, compressed([0, 1, 2], [0, 1]), 2),
        ]:
            self.assert_close(self.evaluate(model, {"x": X})["y"], X + [[1, 2, 0, 0], [0, 0, 0, 3]])
        self.refuse(sparse([1, 2, 3], [0, 1], None, 2, compressed([0, 2, 3], [0, 1, 4])), "does not fit its shape")
        self.refuse(sparse([1, 2], [0, 1], None, 2, compressed([0, 2, 3], [0, 1, 3])), "does not fit its shape")


class ModelTest(TfliteCase):
    def test_a_free_batch_keeps_its_extent_and_other_axes_need_a_shape(self):
        free_batch = single("NEG", x=X[:1], properties=dict(signature=[-1, 4]))
        self.assert_close(self.evaluate(free_batch, {"x": X[:1]})["y"], -X[:1])
        self.assert_close(self.evaluate(free_batch, {"x": X[None]}, "--shape=x=2,4")["y"], -X[None])
        self.refuse(free_batch, "(2, 5)", flags=["--shape=x=2,5"])
        self.refuse(single("NEG", properties=dict(signature=[2, -1])), "--shape x=")

    def test_a_first_axis_that_is_time_needs_a_shape(self):
        model = Model()
        graph, steps = model.main, X[None]
        inputs = [graph.input(steps, "x", signature=[-1, 2, 4]), *cases.FORWARD]
        inputs.append(graph.tensor(cases.normal(2, 5), "hidden", variable=True))
        graph.outputs = [graph.operator("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, [graph.tensor(X)], time_major=1)]
        self.refuse(model, "--shape x=N,2,4")
        self.ampc("model.tflite", "--emit=ir", "--shape=x=3,2,4")

    def test_one_of_several_signatures_must_be_chosen(self):
        model = single("NEG")
        second = Subgraph(model)
        second.outputs = [second.operator("SQUARE", [second.input(X, "x")], [second.tensor(X, "y")])]
        model.signatures = {"encode": 0, "serving_default": 1}
        self.refuse(model, "--signature", "'encode', 'serving_default'")
        self.refuse(model, "'decode'", "'encode', 'serving_default'", flags=["--signature=decode"])
        self.assert_close(self.evaluate(model, {"x": X}, "--signature=encode")["y"], -X)
        self.assert_close(self.evaluate(model, {"x": X}, "--signature=serving_default")["y"], X * X)
        del model.signatures["encode"]
        self.assert_close(self.evaluate(model, {"x": X})["y"], X * X)
        self.assert_refused(["model.onnx", "--signature=encode", "--emit=ir"], ".tflite", status=2)

    def test_what_only_a_dropped_output_needs_may_be_unknown(self):
        model = single("NEG")
        model.main.outputs.insert(0, model.main.operator("FlexErf", [0], [model.main.tensor(X, "other")]))
        self.assert_close(self.evaluate(model, {"x": X}, "--output=y")["y"], -X)

    def test_weights_replace_a_constant(self):
        np.savez(self.folder / "weights.npz", w=MATRIX)
        model = quantized_dense(BYTES.view(np.uint8), scales=[0.5], name="w")
        self.assert_close(self.evaluate(model, {"x": X}, "--weights=weights.npz")["y"], X @ MATRIX.T)

    def test_the_printed_graph_gives_the_same_values(self):
        model, fed, _ = model_of(cases.LAYERS + cases.SLICES)
        direct = self.evaluate(model, fed)
        self.ampc("model.tflite", "--emit=ir", "-o", "model.ir")
        self.ampc("run", "model.ir", "--precision=fp32", "--input=in.npz", "-o", "again.npz")
        with np.load(self.folder / "again.npz") as again:
            for got, want in zip(again.values(), direct.values(), strict=True):
                np.testing.assert_array_equal(got, want)

    def test_one_message_lists_all_that_is_unsupported(self):
        model = single("UNIQUE")
        graph = model.main
        graph.operator("FlexErf", [0], [graph.tensor(X, "first")])
        graph.operator("FlexErf", [0], [graph.tensor(X, "second;fused")])
        graph.operator("FULLY_CONNECTED", [0, MATRIX], [graph.tensor(X, "shuffled")], weights_format=1)
        graph.operator("FlexTensorListStack", [0], [graph.tensor(X, "list")])
        graph.operator("ADD", [0, 0], [graph.tensor(X, "sign bit")], activation=5)
        graph.operator("GELU", [0], [graph.tensor(X, "newer")], invented=1)
        graph.operator("CAST", [0], [graph.tensor(X.astype(np.complex64), "spectrum")])
        self.refuse(
            model,
            "operator UNIQUE, in 'y'",
            "operator CUSTOM (FlexErf), in 'first', 'second'",
            "FULLY_CONNECTED with weights_format = 1, in 'shuffled'",
            "ADD with fused_activation_function = 5, in 'sign bit'",
            "GELU with an unknown option (field 1), in 'newer'",
            "complex64 tensors, in 'spectrum'",
            "give a recurrent model a fixed batch",
        )

    def test_refusals(self):
        good, dangling, unwritten, short = single("NEG").encode(), single("NEG"), single("NEG"), single("ADD", X)
        dangling.main.outputs = [9]
        unwritten.main.inputs = []
        short.buffers[1] = {0: b"1234"}
        for model, *phrases in [
            (b"", "is empty"),
            (good[:6], "truncated"),
            (good[: len(good) // 2], "truncated"),
            (b"<html></html>", "not a TensorFlow Lite model"),
            (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1000\n", "LFS"),
            (single("NEG").encode(version=4), "schema version"),
            (dangling, "a tensor is missing"),
            (unwritten, "'x' is read before it is written"),
            (short, "too few bytes"),
            (quantized_dense(BYTES, scales=[1, 2]), "has scales of shape (2)"),
            (single("NEG", x=BYTES, y=BYTES, properties=dict(scales=[0.5])), "'y' has no scale"),
            (single("TransformTensorBilinear", X, custom=b"\7\44\1"), "are damaged or incomplete"),
            (single("ADD"), "input 1 of ADD is missing"),
            (single("NEG", y=cases.WHOLE), "gives float32, but the model declares int32"),
            (single("RESHAPE", 0, x=integers([1, 2]), y=cases.WHOLE), "must be known at compile time"),
            (single("SUM", integers([2])), "axis 2 is out of range"),
            (single("MAX_POOL_2D", x=cases.IMAGE, filter_width=1, filter_height=1), "strides"),
        ]:
            with self.subTest(phrases[0]):
                self.refuse(model, *phrases)
