"""ONNX's If, Loop and Scan, and recurrent layers that are long enough to become loops."""

import itertools
import json

import numpy as np
from onnx import helper, numpy_helper
from onnx_test import OnnxCase, floats, integers, model, node, recurrent_weights

RANDOM = np.random.default_rng(3)
X = floats(RANDOM.normal(size=(4, 3)))
TRUE = np.array(True)


def body(nodes, inputs, outputs, **constants):
    def declare(names):
        return [helper.make_empty_tensor_value_info(name) for name in names.split(",") if name]

    stored = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    return helper.make_graph(nodes, "body", declare(inputs), declare(outputs), stored)


def branch(condition, output, yes, no):
    return node("If", condition, output, then_branch=yes, else_branch=no)


class IfTest(OnnxCase):
    def test_only_the_side_that_is_taken_runs(self):
        """The index is out of range whenever the other side is taken."""
        guarded = branch("fits", "y", body([node("Gather", "x,i", "row")], "", "row"), body([], "", "none"))
        contents = model([node("Less", "i,four", "fits"), guarded], {"x": X, "i": integers(0)},
                         {"four": integers(4), "none": floats([9, 9, 9])})
        outputs = self.evaluate(contents, {"x": [X, X, X], "i": integers([2, 7, 0])})
        self.assert_close(outputs["y"], [X[2], [9, 9, 9], X[0]])

    def test_a_known_condition_leaves_the_other_side_unread(self):
        unfit = body([node("Reshape", "x,seven", "a"), node("NoSuchOperator", "a", "b")], "", "b", seven=integers([7]))
        nodes = [node("Equal", "rate,high", "c"), branch("c", "y", body([node("Neg", "x", "a")], "", "a"), unfit)]
        contents = model(nodes, {"x": X, "rate": integers(0)}, {"high": integers(16000)})
        self.assert_close(self.evaluate(contents, {"x": X}, "--set=rate=16000")["y"], -X)
        self.refuse(contents, "NoSuchOperator")

    def test_sides_must_agree(self):
        sides = body([], "", "x"), body([node("Transpose", "x", "t")], "", "t")
        self.refuse(model([branch("c", "y", *sides)], {"x": X, "c": TRUE}), "one arm gives Tensor[(4, 3), float32]")
        self.refuse(model([branch("c", "y", sides[0], body([], "", "x,x"))], {"x": X, "c": TRUE}), "has 0 inputs and 2")
        self.refuse(model([branch("c", "y", sides[0], body([], "", "z"))], {"x": X, "c": TRUE}), "'z' is never defined")


class LoopTest(OnnxCase):
    HALVE = body([node("Mul", "v,half", "w"), node("ReduceMax", "w", "top", keepdims=0),
                  node("Greater", "top,one", "go")],
                 "i,c,v", "go,w,top", half=floats(0.5), one=floats(1))

    def test_the_condition_and_the_limit_both_end_it(self):
        contents = model([node("Loop", "n,c,x", "y,tops", body=self.HALVE)], {"x": [2], "n": integers(0), "c": TRUE})
        inputs = {"x": floats([[40, 8]] * 4), "n": integers([99, 2, 0, 99]), "c": np.array([1, 1, 1, 0], bool)}
        self.assert_close(self.evaluate(contents, inputs)["y"], [[0.625, 0.125], [10, 2], [40, 8], [40, 8]])

    def test_a_fixed_number_of_turns_may_collect(self):
        """Each turn looks a row up by its number, and a branch inside it reads from two graphs further out."""
        sides = body([node("Add", "sum,row", "a")], "", "a"), body([node("Mul", "sum,gain", "b")], "", "b")
        nodes = [node("Gather", "x,i", "row"), node("Less", "i,two", "early"), branch("early", "new", *sides),
                 node("Identity", "c", "go")]
        loop = node("Loop", "four,,zeros", "y,all", body=body(nodes, "i,c,sum", "go,new,new", two=integers(2)))
        inputs = {"x": X, "gain": floats(3)}
        outputs = self.evaluate(model([loop], inputs, {"four": integers(4), "zeros": floats([0, 0, 0])}, "y,all"),
                                inputs)
        both = X[0] + X[1]
        self.assert_close(outputs["all"], [X[0], both, 3 * both, 9 * both])
        self.assert_close(outputs["y"], 9 * both)

    def counted(self, bound, step=1, limit=9):
        """As tf2onnx writes a recurrent layer of Keras: counters end the loop, and the weights go round with it."""
        nodes = [node("Gather", "x,t", "row"), node("MatMul", "h,w", "p"), node("Add", "p,row", "new"),
                 node("Add", "t,step", "later"), node("Cast", "later", "f", to=1), node("Less", "f,bound", "a"),
                 node("Cast", "i", "g", to=1), node("Less", "g,five", "b"), node("And", "b,a", "go"),
                 node("Identity", "w", "same")]
        turn = body(nodes, "i,c,t,h,w", "go,later,new,same,new", step=np.int32(step), bound=floats(bound),
                    five=floats(5))
        loop = node("Loop", "limit,,start,zeros,weights", "t_end,y,w_end,all", body=turn)
        constants = {"limit": integers(limit), "start": np.int32(-2), "zeros": floats([0, 0, 0]), "weights": X[:3]}
        return model([loop], {"x": X}, constants, "all,w_end")

    def test_counters_may_fix_the_number_of_turns(self):
        states = list(itertools.accumulate(X[np.arange(-2, 4)], lambda h, row: h @ X[:3] + row))
        for bound, limit, turns in (2, 9, 4), (2, 3, 3), (99, 2**62, 6), (-7, 9, 1):
            outputs = self.evaluate(self.counted(bound, limit=limit), {"x": X})
            self.assert_close(outputs["all"], states[:turns])
            self.assert_close(outputs["w_end"], X[:3])
        self.assertNotRegex(self.emit(self.counted(2))[0], r"loop.carried.*\(3, 3\)")
        self.refuse(self.counted(2, step=2), "no fixed number of turns")

    def test_a_bad_index_ends_the_loop(self):
        endless = body([node("Gather", "x,i", "row"), node("Less", "row,big", "go")], "i,c,v", "go,row", big=floats(99))
        self.write("model.onnx", model([node("Loop", ",,zero", body=endless)], {"x": [3]}, {"zero": floats(0)}))
        np.save(self.folder / "x.npy", X[0])
        self.assert_refused(["run", "model.onnx", "--precision=fp32", "--input=x.npy", "-o", "y.npy"], "out of range")

    def test_what_has_no_fixed_shape_or_no_end_is_refused(self):
        self.refuse(model([node("Loop", ",,x", "y,tops", body=self.HALVE)], {"x": [2]}, outputs="tops"), "scan outputs")
        grows = body([node("Concat", "v,v", "w", axis=0)], "i,c,v", "c,w")
        self.refuse(model([node("Loop", "n,,x", body=grows)], {"x": [2], "n": integers(0)}), "but its new value is")
        self.refuse(model([node("Loop", ",,x", body=body([], "i,c,v", "c,v"))], {"x": [2]}), "no way to end")

    def test_scan_follows_its_axes_and_directions(self):
        x = floats(RANDOM.normal(size=(2, 3, 5)))
        adds = body([node("Add", "sum,row", "new"), node("Neg", "new", "out")], "sum,row", "new,out")
        scan = node("Scan", "zeros,x", "y,all", body=adds, num_scan_inputs=1, scan_input_axes=[-1],
                    scan_input_directions=[1], scan_output_axes=[1], scan_output_directions=[1])
        outputs = self.evaluate(model([scan], {"x": x}, {"zeros": floats(np.zeros((2, 3)))}, "y,all"), {"x": x})
        self.assert_close(outputs["y"], x.sum(-1))
        self.assert_close(outputs["all"], -np.cumsum(x[..., ::-1], -1)[..., ::-1].transpose(0, 2, 1))


class RecurrentLoopTest(OnnxCase):
    # As release 0.1.0 named the second step's product, and hashed the model of `stored_model`.
    STORED = {"version": 1, "precision": "fp16", "graph": "6f1b87f2060a72a8", "nodes": {"layer#29": "never"}}

    def stored_model(self):
        nodes = [node("LSTM", "x,w,r,b", "all", name="layer", hidden_size=16), node("Softmax", "all", name="end")]
        return self.write("model.onnx", model(nodes, {"x": [12, 1, 3]}, recurrent_weights(4)))

    def products(self, *flags):
        self.ampc(self.stored_model(), "-o", "net.o", "--report=net.json", *flags)
        return {op["id"]: op["dtype"] for op in json.loads(self.read("net.json"))["ops"] if op["op"] == "nn.dense"}

    def test_a_loop_gives_what_the_unrolled_layer_does(self):
        """A policy that names a call of the unrolled form makes the importer unroll."""
        self.write("unroll.json", json.dumps({"version": 1, "nodes": {"layer#20": "never"}}))
        forms = [("LSTM", 4, "y,h,c", {}), ("GRU", 3, "y,h", {}), ("GRU", 3, "y,h", {"linear_before_reset": 1}),
                 ("RNN", 1, "y,h", {})]
        for (op, gates, names, more), (layout, lengths) in itertools.product(forms, [(0, ""), (1, "n")]):
            with self.subTest(op=op, layout=layout, **more):
                inputs = {"x": floats(RANDOM.normal(size=(2, 11, 3) if layout else (11, 2, 3))), "n": np.int32([11, 6])}
                layer = node(op, f"x,w,r,b,{lengths}", names, name="layer", direction="bidirectional", layout=layout,
                             **more)
                contents = model([layer], inputs, recurrent_weights(gates, directions=2), names)
                self.assertEqual(self.emit(contents)[0].count("loop.begin"), 2)
                looped, unrolled = self.evaluate(contents, inputs), self.evaluate(contents, inputs,
                                                                                  "--policy=unroll.json")
                for name, want in unrolled.items():
                    np.testing.assert_allclose(looped[name], want, atol=1e-5)

    def test_a_policy_stored_for_the_unrolled_layer_applies_step_by_step(self):
        self.assertEqual(len(self.products("--precision=fp16")), 2)
        for policy in self.STORED, {key: value for key, value in self.STORED.items() if key != "graph"}:
            products = self.products("--policy", self.write("policy.json", json.dumps(policy)))
            self.assertEqual(len(products), 13)
            self.assertEqual([products[f"layer#{number}"] for number in (29, 46)], ["float32", "float16"])

    def test_a_policy_stored_for_a_loop_that_carries_its_weights_leaves_the_layer_a_loop(self):
        turn = body([node("MatMul", "h,w", "new", name="product"), node("Less", "i,five", "go")], "i,c,h,w", "go,new,w",
                    five=integers(5))
        nodes = [node("LSTM", "x,w,r,b", ",last", hidden_size=16), node("Loop", ",,last,weights", "y,w_end", body=turn)]
        constants = {**recurrent_weights(4), "weights": floats(np.eye(16))}
        self.write("model.onnx", model(nodes, {"x": [12, 1, 3]}, constants))
        stored = {"version": 2, "precision": "fp16", "graph": "4eb3f640dacbbab0", "nodes": {"product": "never"}}
        text = self.ampc("model.onnx", "--emit=amp", "--policy", self.write("policy.json", json.dumps(stored))).stdout
        self.assertEqual(text.count("loop.begin"), 2)

    def test_a_policy_may_name_a_call_in_the_loop(self):
        name = list(self.products("--precision=fp16"))[1]
        policy = self.write("policy.json", json.dumps({"version": 1, "precision": "fp16", "nodes": {name: "never"}}))
        self.assertEqual(list(self.products("--policy", policy).values()), ["float16", "float32"])
        self.write("policy.json", json.dumps({**self.STORED, "graph": "0123456789abcdef"}))
        self.assert_refused(["model.onnx", "--policy=policy.json", "-o", "net.o"], "made for a different graph")


class LengthTest(OnnxCase):
    def dense(self, *more, outputs="y"):
        nodes = [node("MatMul", "x,w", "p"), node("Add", "p,b"), *more]
        return model(nodes, {"x": ["batch", "seq", 4], "b": [3]}, {"w": X, "rows": integers([0, 0, 3, 1])}, outputs)

    def test_a_named_dimension_takes_the_length_of_the_samples(self):
        x, b = floats(RANDOM.normal(size=(1, 5, 4))), floats([1, 2, 3])
        outputs = self.evaluate(self.dense(node("Reshape", "y,rows", "z"), outputs="z"), {"x": x, "b": b},
                                "--bound=seq=9")
        self.assert_close(outputs["z"], (x @ X + b)[..., None])

    def test_shape_gives_the_length_and_not_the_bound(self):
        inputs = {"x": np.zeros((1, 5, 4)), "b": np.zeros(3)}
        self.assert_close(self.evaluate(self.dense(node("Shape", "y", "z"), outputs="z"), inputs, "--bound=seq=9")["z"],
                          [1, 5, 3])

    def test_an_importer_that_would_see_the_bound_is_refused(self):
        for op in "Size", "Hardmax":
            self.write("model.onnx", self.dense(node(op, "y", "z"), outputs="z"))
            self.assert_refused(["model.onnx", "--bound=seq=9", "--emit=ir"],
                                f"{op} of a tensor with a run-time length")
