"""The ONNX reader: files, inputs, errors, and the operator forms that ONNX's own tests in Debian do not reach."""

import json
import os

import numpy as np
from command import CommandTest
from onnx import ModelProto, TensorProto, helper, mapping, numpy_helper


def floats(values):
    return np.array(values, np.float32)


def integers(values):
    return np.array(values, np.int64)


def node(op, inputs, outputs="y", **attributes):
    """Names are separated by commas."""
    return helper.make_node(op, inputs.split(",") if inputs else [], outputs.split(","), **attributes)


def model(nodes, inputs, constants=None, outputs="y", opset=21):
    """An input is an array, or the shape of a float tensor. A constant is an array or a TensorProto."""
    declared = [
        helper.make_tensor_value_info(name, mapping.NP_TYPE_TO_TENSOR_TYPE[value.dtype], value.shape)
        if isinstance(value, np.ndarray)
        else helper.make_tensor_value_info(name, TensorProto.FLOAT, value)
        for name, value in inputs.items()
    ]
    stored = [
        value if isinstance(value, TensorProto) else numpy_helper.from_array(value, name)
        for name, value in (constants or {}).items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs.split(",")]
    graph = helper.make_graph(nodes, "test", declared, results, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)]).SerializeToString()


def external(location, **entries):
    """A model that adds two floats from a file."""
    weight = TensorProto(name="w", dims=[2], data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        weight.external_data.add(key=key, value=str(value))
    return model([node("Add", "x,w")], {"x": [2]}, {"w": weight})


RELU = model([node("Relu", "x")], {"x": [2]})
ROW = floats([[[1, 2, 3, 4, 5]]])

# Operator, opset, first input, constant inputs, attributes, result.
FORMS = [
    ("AveragePool", 19, ROW, [], dict(kernel_shape=[2], dilations=[2]), [[[2, 3, 4]]]),
    ("MaxPool", 22, ROW, [], dict(kernel_shape=[2], strides=[2], pads=[1, 1], ceil_mode=1), [[[1, 3, 5]]]),
    ("ConvTranspose", 11, floats([[[1, 2]]]), [floats([[[3]]])], dict(strides=[2], output_shape=[4]), [[[3, 0, 6, 0]]]),
    ("Gather", 13, ROW, [integers([-1, 2, 0])], dict(axis=2), [[[5, 3, 1]]]),
    ("Gelu", 20, floats([-1, 2]), [], {}, [-0.15865525, 1.9544997]),
    ("Gelu", 20, floats([-1, 2]), [], dict(approximate="tanh"), [-0.158808, 1.9545977]),
    ("Mish", 18, floats([-1, 200]), [], {}, [-0.30340147, 200]),
    ("IsNaN", 20, floats([np.nan, np.inf]), [], {}, [True, False]),
    ("GroupNormalization", 18, floats([[[0], [8]]]), [floats([2]), floats([1])], dict(num_groups=1), [[[-1], [3]]]),
    ("LayerNormalization", 17, floats([[0, 8], [8, 0]]), [floats([[1], [2]])], {}, [[-1, 1], [2, -2]]),
    ("MatMul", 13, floats([1, 2]), [floats([[[1], [1]], [[0], [3]]])], {}, [[3], [6]]),
    ("Pad", 19, ROW, [integers([2, -1]), None, integers([-1])], dict(mode="wrap"), [[[3, 4, 1, 2, 3, 4]]]),
    ("Pow", 15, integers([3, -2]), [integers([39, 0])], {}, [3**39, 1]),
    ("ReduceL2", 18, np.array([300, 400], np.float16), [], dict(keepdims=0), 500),
    ("ReduceMax", 20, np.array([[True, False], [False, False]]), [integers([1])], {}, [[True], [False]]),
    ("ReduceSum", 18, ROW, [integers([])], dict(noop_with_empty_axes=1), ROW),
    ("Resize", 10, ROW, [floats([1, 1, 0.6])], {}, [[[1, 3, 5]]]),
    ("Resize", 18, ROW, [None, None, integers([2])], dict(axes=[2], mode="linear", antialias=1), [[[1.88, 4.12]]]),
    ("Round", 22, floats([-2.5, -0.5, 1.5, 2.5, 2.6]), [], {}, [-2, 0, 2, 2, 3]),
    ("ScatterND", 18, floats([1, 9]), [integers([[-1], [0]]), floats([5, 5])], dict(reduction="max"), [5, 9]),
    ("Slice", 13, ROW, [integers([v]) for v in (-1, -(2**63), 2, -2)], {}, [[[5, 3, 1]]]),
    ("Softmax", 11, floats([[[0, 0], [0, 0]]]), [], {}, np.full((1, 2, 2), 0.25)),
    ("Softmax", 13, floats([[[0, 0], [0, 0]]]), [], {}, np.full((1, 2, 2), 0.5)),
]

MALFORMED = [
    (b"", "is empty"),
    (RELU[:20], "truncated"),
    (RELU[:-6], "truncated"),
    (b"<html></html>", "not an ONNX model"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1000\n", "LFS"),
    (model([node("Relu", "x")], {"x": [2]}, opset=99), "opset 99"),
    (model([node("PRelu", "x,x")], {"x": [2]}, opset=6), "PRelu of an opset before 7"),
    (model([node("Relu", "z")], {"x": [2]}), "'z' is never defined"),
    (model([node("Relu", "x"), node("Neg", "x")], {"x": [2]}), "'y' is defined twice"),
    (model([node("Add", "x,z"), node("Neg", "y", "z")], {"x": [2]}), "depends on itself"),
    (model([node("Add", "x")], {"x": [2]}), "Add lacks its input 1"),
    (model([node("Concat", "x,x")], {"x": [2]}), "needs the attribute axis"),
    (model([node("Softmax", "x", axis=0.5)], {"x": [2]}), "axis of Softmax has the wrong type"),
    (model([node("MatMul", "x,x", name="head")], {"x": [2, 3]}), "node 'head': cannot multiply"),
    (model([node("Gather", "x,i")], {"x": [2]}, {"i": integers(2)}), "index 2 is out of range"),
    (model([node("Reshape", "x,s")], {"x": [2], "s": integers([2])}), "input shape is not a constant"),
    (model([node("Neg", "w")], {}, {"w": TensorProto(name="w", dims=[2], data_type=1, raw_data=b"1234")}), "8 bytes"),
]


class OnnxCase(CommandTest):
    def evaluate(self, contents, inputs, *flags, name="model.onnx"):
        self.write(name, contents)
        np.savez(self.folder / "in.npz", **inputs)
        self.ampc("run", name, "--precision=fp32", "--input=in.npz", "-o", "out.npz", *flags)
        with np.load(self.folder / "out.npz") as outputs:
            return dict(outputs)

    def assert_close(self, got, want):
        self.assertEqual(got.shape, np.shape(want))
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(got, want)

    def refuse(self, contents, *phrases, name="model.onnx"):
        self.write(name, contents)
        self.assert_refused([name, "--emit=ir", "-o", "model.ir"], *phrases)

    def emit(self, contents, *flags, name="model.onnx"):
        """The graph's text and the diagnostics."""
        self.write(name, contents)
        message = self.ampc(name, "--emit=ir", "-o", "model.ir", *flags).stderr
        return self.read("model.ir").split("#[metadata]")[0], message


class OperatorTest(OnnxCase):
    def test_forms(self):
        for op, opset, x, others, attributes, want in FORMS:
            with self.subTest(op=op, opset=opset, **attributes):
                names = ["" if value is None else f"c{i}" for i, value in enumerate(others)]
                constants = {name: value for name, value in zip(names, others, strict=True) if name}
                contents = model([node(op, ",".join(["x", *names]), **attributes)], {"x": x}, constants, opset=opset)
                self.assert_close(self.evaluate(contents, {"x": x})["y"], want)

    def test_small_values_keep_their_digits(self):
        x = floats([[-60, -20, -1e-3, -1e-9, 1e-9, 30, np.nan]])
        wide = x.astype("f8")
        softplus, elu = np.log1p(np.exp(wide)), np.where(x < 0, np.expm1(wide), wide)
        for op, given, want in [
            ("Softplus", x, softplus),
            ("Mish", x, wide * np.tanh(softplus)),
            ("Elu", x, elu),
            ("Selu", x, 1.0507009873554805 * np.where(x < 0, 1.6732632423543772 * elu, wide)),
            ("Sign", x, np.sign(x)),
            ("LogSoftmax", x[:, :-1], wide[:, :-1] - 30 - np.log1p(np.exp(wide[:, :-2] - 30).sum())),
        ]:
            got = self.evaluate(model([node(op, "x")], {"x": given}), {"x": given})["y"]
            np.testing.assert_allclose(got, want, rtol=3e-6, err_msg=op)

    def test_the_gelu_of_tensorflow(self):
        nodes = [node("Mul", "half,x", "h"), node("Neg", "x", "n"), node("Mul", "n,root", "s"), node("Erfc", "s", "e"),
                 node("Mul", "h,e")]
        contents = model(nodes, {"x": [2]}, {"half": floats(0.5), "root": floats(0.5**0.5)})
        self.assert_close(self.evaluate(contents, {"x": floats([-1, 2])})["y"], [-0.15865525, 1.9544997])
        other = ModelProto.FromString(model([node("Erfc", "x", "e"), node("RFFT", "e")], {"x": [2]}))
        other.producer_name = "tf2onnx"
        self.refuse(other.SerializeToString(), "Erfc outside a GELU", "to TensorFlow Lite instead")

    def test_uneven_split_with_an_unused_part(self):
        contents = model([node("Split", "x", "a,b,c", axis=-1, num_outputs=3)], {"x": ROW}, outputs="c,a")
        outputs = self.evaluate(contents, {"x": ROW})
        self.assert_close(outputs["a"], [[[1, 2]]])
        self.assert_close(outputs["c"], [[[5]]])

    def test_shape_arithmetic_folds_through_an_empty_tensor(self):
        nodes = [
            node("Shape", "x", "shape"),
            node("Slice", "shape,zero,zero", "nothing"),
            node("Gather", "shape,two", "width"),
            node("Concat", "nothing,width,rest", "wanted", axis=0),
            node("Reshape", "x,wanted"),
        ]
        text, _ = self.emit(model(nodes, {"x": ROW}, dict(zero=integers([0]), two=integers([2]), rest=integers([-1]))))
        self.assertIn("reshape(%x, newshape=[5, -1])", text)
        self.assertNotIn("concatenate", text)

    def test_unsorted_nodes_are_ordered_and_unneeded_ones_skipped(self):
        nodes = [node("Neg", "a"), node("Unique", "x", "unused"), node("Relu", "x", "a")]
        self.assert_close(self.evaluate(model(nodes, {"x": [2]}), {"x": floats([-1, 2])})["y"], [0, -2])

    def test_16_bit_tensors_listed_as_integers(self):
        half = TensorProto(name="a", dims=[1], data_type=TensorProto.FLOAT16, int32_data=[0xC100])
        brain = TensorProto(name="b", dims=[1], data_type=TensorProto.BFLOAT16, int32_data=[0xC100])
        nodes = [node("CastLike", "a,x", "c"), node("CastLike", "b,x", "d"), node("Sum", "x,c,d")]
        contents = model(nodes, {"x": [1]}, {"a": half, "b": brain})
        self.assert_close(self.evaluate(contents, {"x": floats([0])})["y"], [-2.5 - 8])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def recurrent_weights(gates, directions=1, hidden=16, features=3):
    random = np.random.default_rng(1)
    shapes = {"w": (gates * hidden, features), "r": (gates * hidden, hidden), "b": (2 * gates * hidden,)}
    return {name: floats(random.normal(0, 0.5, (directions, *shape))) for name, shape in shapes.items()}


class RecurrentTest(OnnxCase):
    X = floats(np.random.default_rng(2).normal(size=(4, 2, 3)))

    def test_bidirectional_gru_with_lengths(self):
        weights, lengths = recurrent_weights(3, directions=2), np.array([4, 2], np.int32)
        want, last = np.zeros((4, 2, 2, 16)), np.zeros((2, 2, 16))
        for direction, row in np.ndindex(2, 2):
            w, r, b = (weights[name][direction] for name in "wrb")
            h = last[direction, row]
            for time in range(lengths[row])[:: -1 if direction else 1]:
                given, held = np.split(w @ self.X[time, row] + b[:48], 3), np.split(r @ h + b[48:], 3)
                update, reset = sigmoid(given[0] + held[0]), sigmoid(given[1] + held[1])
                h[:] = want[time, direction, row] = (1 - update) * np.tanh(given[2] + reset * held[2]) + update * h

        layer = node("GRU", "x,w,r,b,n", "y,h", hidden_size=16, direction="bidirectional", linear_before_reset=1)
        inputs = {"x": self.X, "n": lengths}
        outputs = self.evaluate(model([layer], inputs, weights, "y,h"), inputs)
        self.assert_close(outputs["y"], want)
        self.assert_close(outputs["h"], last)

    def lstm(self, steps):
        layer = node("LSTM", "x,w,r,b,,h0,c0", ",h,c", hidden_size=16)
        return model([layer], {"x": [steps, 2, 3], "h0": [1, 2, 16], "c0": [1, 2, 16]}, recurrent_weights(4), "h,c")

    def test_state_carries_from_call_to_call(self):
        zeros = np.zeros((1, 2, 16), np.float32)
        whole = self.evaluate(self.lstm(4), {"x": self.X, "h0": zeros, "c0": zeros})
        first = self.evaluate(self.lstm(2), {"x": self.X[:2], "h0": zeros, "c0": zeros})
        second = self.evaluate(self.lstm(2), {"x": self.X[2:], "h0": first["h"], "c0": first["c"]})
        self.assertFalse(np.allclose(first["c"], whole["c"]))
        self.assert_close(second["h"], whole["h"])
        self.assert_close(second["c"], whole["c"])

    def test_steps_share_weights_and_code(self):
        reports = []
        for steps in (16, 4000):
            self.ampc(self.write("lstm.onnx", self.lstm(steps)), "-o", "lstm.o", "--report=report.json")
            reports.append(json.loads(self.read("report.json")))
        self.assertLess(reports[1]["weight_bytes"], 1.5 * reports[0]["weight_bytes"])
        self.assertLess(reports[1]["code_bytes"], 2 * reports[0]["code_bytes"])  # the inputs' product has a larger tile
        self.assertEqual(len(reports[1]["steps"]), len(reports[0]["steps"]))


class InputTest(OnnxCase):
    PAIR = model([node("Add", "a,b")], {"a": ["n", "length"], "b": ["n", "length"]})

    def test_symbolic_batch_is_one_with_a_note(self):
        for shape, want in [(["n", 3], "(1, 3)"), ([None, 3], "(1, 3)"), ([7, "batch_size"], "(7, 1)")]:
            text, message = self.emit(model([node("Relu", "x")], {"x": shape}))
            self.assertIn(f"%x: Tensor[{want}, float32]", text)
            self.assertRegex(message, "note: .*batch")

    def test_other_unknown_dimensions_ask_for_a_shape(self):
        self.refuse(self.PAIR, "--shape a=1,N", "--shape b=1,N")
        self.refuse(model([node("Relu", "x")], {"x": None}), "--shape x=")

    def test_a_shape_settles_named_dimensions_everywhere(self):
        text, message = self.emit(self.PAIR, "--shape=b=4,9")
        self.assertIn("%a: Tensor[(4, 9), float32]", text)
        self.assertEqual(message, "")

    def test_weights_replace_an_initializer_that_is_an_input(self):
        contents = model([node("Add", "x,w")], {"x": [1], "w": [1]}, {"w": floats([10])})
        np.savez(self.folder / "weights.npz", w=floats([20]))
        self.assert_close(self.evaluate(contents, {"x": floats([1])})["y"], [11])
        self.assert_close(self.evaluate(contents, {"x": floats([1])}, "--weights=weights.npz")["y"], [21])

    def test_weights_replace_a_plain_initializer(self):
        contents = model([node("Add", "x,w")], {"x": [1]}, {"w": floats([10])})
        np.savez(self.folder / "weights.npz", w=floats([20]))
        self.assert_close(self.evaluate(contents, {"x": floats([1])}, "--weights=weights.npz")["y"], [21])
        self.assertEqual(self.emit(contents, "--weights=weights.npz")[1], "")
        np.savez(self.folder / "weights.npz", w=floats([20]), renamed=floats([30]))
        self.assertRegex(self.emit(contents, "--weights=weights.npz")[1], "warning: .*1 of its 2 tensors match nothing")
        np.savez(self.folder / "weights.npz", w=floats([20, 30]))
        self.assert_refused(["model.onnx", "--emit=ir", "--weights=weights.npz"], "'w' has shape (1)")

    def test_samples_override_a_default_but_leave_the_interface_alone(self):
        contents = model([node("Add", "x,w")], {"x": [1], "w": [1]}, {"w": floats([10])})
        np.save(self.folder / "w.npy", floats([30]))
        self.assert_close(self.evaluate(contents, {"x": floats([1])}, "--input=w=w.npy")["y"], [31])
        self.assert_close(self.evaluate(contents, {"x": floats([1, 2]), "w": floats([20, 30])})["y"], [21, 32])
        text, message = self.emit(contents, "--input=in.npz")
        self.assertNotIn("%w: Tensor", text)
        self.assertRegex(message, "warning: input 'w' .* default")
        self.assertIn("%w: Tensor", self.emit(contents, "--shape=w=1")[0])

    def test_a_first_dimension_that_is_a_length_asks_for_a_shape(self):
        self.refuse(model([node("Relu", "x")], {"x": ["sequence_length", 3]}), "--shape x=N,3")
        constants = {**recurrent_weights(4), "axis": integers([1]), "kernel": floats(np.ones((1, 3, 1)))}
        steps = node("Unsqueeze", "x,axis", "steps")
        for op, nodes in [
            ("LSTM", [steps, node("LSTM", "steps,w,r", hidden_size=16)]),
            ("Conv", [steps, node("Transpose", "steps", "t", perm=[1, 2, 0]), node("Conv", "t,kernel", pads=[1, 1])]),
            ("MatMul", [node("Transpose", "x", "t"), node("MatMul", "t,x")]),
        ]:
            for name in "unk__7", None:
                with self.subTest(op=op, name=name):
                    self.refuse(model(nodes, {"x": [name, 3]}, constants), f"not a batch: {op}", "--shape x=")
                    self.emit(model(nodes, {"x": [name, 3]}, constants), "--shape=x=5,3")

    def test_an_unnamed_batch_may_pass_through_a_recurrent_layer(self):
        nodes = [node("Transpose", "x", "steps", perm=[1, 0, 2]), node("LSTM", "steps,w,r", hidden_size=16)]
        self.assertIn("%x: Tensor[(1, 5, 3)", self.emit(model(nodes, {"x": ["N", 5, 3]}, recurrent_weights(4)))[0])

    def test_a_mean_of_integers_does_not_overflow(self):
        inputs = {"x": np.int32([2e9, 2e9, 2e9, 1])}
        self.assert_close(self.evaluate(model([node("ReduceMean", "x")], inputs), inputs)["y"], [1_500_000_000])
        most = 2**63 - 1
        rows = [[most] * 3, [-most - 1] * 3, [most, most, -most], [-most, -most, 7], [-1, -1, 0], [-2**32, 1, 1]]
        inputs = {"x": np.int64(rows)}
        means = self.evaluate(model([node("ReduceMean", "x", axes=[1], keepdims=0)], inputs, opset=13), inputs)["y"]
        self.assertEqual(means.tolist(), [abs(sum(row)) // 3 * (-1 if sum(row) < 0 else 1) for row in rows])

    def test_weights_bind_inputs_even_empty_ones(self):
        weights = {"roi": floats([]), "scales": floats([2])}
        np.savez(self.folder / "weights.npz", **weights)
        contents = model([node("Resize", "x,roi,scales")], {"x": [2], **weights}, opset=11)
        self.assert_close(self.evaluate(contents, {"x": floats([1, 2])}, "--weights=weights.npz")["y"], [1, 1, 2, 2])


class ErrorTest(OnnxCase):
    def test_the_mistakes_of_a_newcomer_get_advice(self):
        self.refuse(b"PK\3\4\0", "with torch.onnx.export", name="model.pt")
        self.refuse(b"\x89HDF\0", "with tf.lite.TFLiteConverter", name="model.h5")
        self.refuse(b"\x08\x0a", "must end in .onnx", name="model")
        self.refuse("import torch\nfor step in steps: pass", "export any other model as ONNX", name="train.py")
        constants = {"ratio": floats(0.5), "training": np.array(True)}
        self.refuse(model([node("Dropout", "x,ratio,training")], {"x": [2]}, constants), "call model.eval()")
        self.refuse(model([node("Relu", "x")], {"x": [1, "tokens"]}), "--shape x=1,N", "--bound tokens=MAX")

    def test_malformed_models(self):
        for contents, phrase in MALFORMED:
            with self.subTest(phrase):
                self.refuse(contents, phrase)

    def test_one_error_lists_everything_unsupported(self):
        nodes = [
            node("Unique", "x", "a", name="first"),
            node("Relu", "a", "b", name="second", leak=1),
            node("Pad", "b,b", "c", name="third", mode="spiral"),
            node("Relu", "c", "unused,d", name="fourth"),
            node("Relu", "d", "e", name="fifth", domain="com.example"),
            node("Unique", "e"),
        ]
        self.write("model.onnx", model(nodes, {"x": [2]}))
        self.assertEqual(
            self.ampc("model.onnx", "-o", "net.o", status=1).stderr.replace("model.onnx: ", "").splitlines(),
            [
                "error: the model uses what is not supported:",
                "note: operator Unique, in 'first', 'y'",
                "note: Relu with attribute leak, in 'second'",
                "note: Pad with mode=spiral, in 'third'",
                "note: Relu with 2 outputs, in 'fourth'",
                "note: operator com.example.Relu, in 'fifth'",
            ],
        )


class ExternalDataTest(OnnxCase):
    DATA = floats([0, 10, 20]).tobytes()

    def test_data_beside_the_model_is_read_and_listed(self):
        self.write("models/parts/w.bin", self.DATA)
        contents, name = external("parts/w.bin", offset=4, length=8), "models/model.onnx"
        self.assert_close(self.evaluate(contents, {"x": floats([1, 2])}, name=name)["y"], [11, 22])
        self.emit(contents, "--depfile=model.d", name=name)
        self.assertIn("models/parts/w.bin", self.read("model.d"))

    def test_model_and_data_linked_into_one_store(self):
        (self.folder / "snapshot").mkdir()
        (self.folder / "snapshot/w.bin").symlink_to(self.write("store/1", self.DATA))
        (self.folder / "snapshot/model.onnx").symlink_to(self.write("store/2", b""))
        outputs = self.evaluate(external("w.bin"), {"x": floats([1, 2])}, name="snapshot/model.onnx")
        self.assert_close(outputs["y"], [1, 12])

    def test_refusals(self):
        outside = self.write("models-private/w.bin", self.DATA)
        self.write("models/w.bin", self.DATA)
        (self.folder / "models/link").symlink_to(outside)
        os.mkfifo(self.folder / "models/pipe")
        for contents, phrase in [
            (external("../models-private/w.bin"), "outside the model's folder"),
            (external("link"), "outside the model's folder"),
            (external(outside), "relative to the model's folder"),
            (external("absent.bin"), "cannot find external data 'absent.bin'"),
            (external("pipe"), "not a regular file"),
            (external("w.bin", offset=8), "is truncated"),
            (external("w.bin", offset=2**64 - 4), "is truncated"),
            (external("w.bin", offset=-4), "must be a number"),
            (external("w.bin", length=4), "takes 8 bytes"),
        ]:
            with self.subTest(phrase):
                self.refuse(contents, phrase, name="models/model.onnx")
