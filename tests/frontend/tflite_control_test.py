"""The TensorFlow Lite reader's state, loops and branches."""

import json

import numpy as np
import tflite_cases as cases
from tflite_cases import TANH, X, floats, integers, normal
from tflite_test import TfliteCase
from tflite_writer import HANDLE, Model, Subgraph

COUNT, FLAG = integers(0), np.array(False)
WEIGHT = cases.MATRICES[0, :4]


def apply(graph, builtin, inputs, like, name=None, **options):
    return graph.operator(builtin, inputs, [graph.tensor(like, name)], **options)


def handle(graph, name):
    return apply(graph, "VAR_HANDLE", [], HANDLE, shared_name=name)


def add_to(graph, variable, amount, like):
    total = apply(graph, "ADD", [apply(graph, "READ_VARIABLE", [variable], like), amount], like)
    graph.operator("ASSIGN_VARIABLE", [variable, total], [])


def store_by_slices(body, results, i, row, like):
    """As the converter lowers a tensor list's SetItem."""
    three = integers([0, 0, 0])

    def starting_with(first, rest):
        return apply(body, "CONCATENATION", [apply(body, "RESHAPE", [first, integers([1])], three), rest], three)

    head = apply(body, "SLICE", [results, three, starting_with(i, integers([-1, -1]))], like)
    after = starting_with(apply(body, "ADD", [i, integers(1)], COUNT), integers([0, 0]))
    return apply(body, "CONCATENATION", [head, row, apply(body, "SLICE", [results, after, three - 1], like)], like)


def store_by_update(body, results, i, row, like):
    return apply(body, "DYNAMIC_UPDATE_SLICE", [results, row, apply(body, "PACK", [i, COUNT, COUNT], COUNT)], like)


def keras_loop(steps, store, unused=0):
    """results[i] = h = tanh(h W + steps[i]), but for the last rows if some are unused."""
    model, likes = Model(), [COUNT, X, steps, steps, WEIGHT]
    main, condition, body = model.main, Subgraph(model), Subgraph(model)
    outputs = [main.tensor(like, f"last{i}") for i, like in enumerate(likes)]
    inputs = [COUNT, 0 * X, 0 * steps, main.input(steps, "steps"), WEIGHT]
    main.operator("WHILE", inputs, outputs, cond_subgraph_index=1, body_subgraph_index=2)
    main.outputs = outputs[1:3]
    i, *_ = [condition.input(like) for like in likes]
    condition.outputs = [apply(condition, "LESS", [i, integers(len(steps) - unused)], FLAG)]
    i, h, results, all_steps, weight = [body.input(like) for like in likes]
    product = apply(body, "FULLY_CONNECTED", [h, weight, None], X)
    h = apply(body, "TANH", [apply(body, "ADD", [product, apply(body, "GATHER", [all_steps, i], X)], X)], X)
    results = store(body, results, i, apply(body, "EXPAND_DIMS", [h, COUNT], steps), steps)
    body.outputs = [apply(body, "ADD", [i, integers(1)], COUNT), h, results, all_steps, weight]
    return model


def keras_loop_along_length(spare_turns=0):
    """keras_loop as the converter writes it for an unknown number of steps, which is its last value."""
    steps, model = normal(1, 2, 4), keras_loop(normal(1, 2, 4), store_by_slices)
    main, condition, body = model.subgraphs
    main.operators.clear(), main.inputs.clear(), condition.operators.clear()
    given = main.input(steps, "x", signature=[-1, 2, 4])
    shape = apply(main, "SHAPE", [given], COUNT, out_type=2)
    count = apply(main, "ADD", [apply(main, "GATHER", [shape, COUNT], COUNT), integers(spare_turns)], COUNT)
    inputs = [COUNT, 0 * X, apply(main, "FILL", [shape, floats(0)], steps), given, WEIGHT, count]
    main.operator("WHILE", inputs, [*range(5), main.tensor(COUNT)], cond_subgraph_index=1, body_subgraph_index=2)
    condition.outputs = [apply(condition, "LESS", [condition.inputs[0], condition.input(COUNT)], FLAG)]
    body.outputs.append(body.input(COUNT))
    return model


def recurrent_layer(steps, **properties):
    model = Model()
    graph = model.main
    inputs = [graph.input(steps, "x", **properties), *cases.FORWARD,
              graph.tensor(normal(2, 5), "hidden", variable=True)]
    graph.outputs = [apply(graph, "UNIDIRECTIONAL_SEQUENCE_RNN", inputs, X, "y", activation=TANH, time_major=1)]
    return model


class ControlTest(TfliteCase):
    def printed(self, model, *flags):
        self.write("model.tflite", model.encode())
        self.ampc("model.tflite", "--emit=ir", "-o", "model.ir", *flags)
        return self.read("model.ir").split("#[metadata]")[0]

    def test_a_variable_tensor_is_state_unless_the_caller_gives_it(self):
        steps = normal(20, 2, 4)
        want, model = cases.rnn(cases.FORWARD, steps), recurrent_layer(steps[:10])
        outputs = self.evaluate(model, {"x": steps.reshape(2, 10, 2, 4)})
        self.assertEqual(list(outputs), ["y"])
        self.assert_close(outputs["y"].reshape(want.shape), want)
        outputs = self.evaluate(model, {"x": steps[10:], "hidden": floats(want[9])})
        self.assert_close(outputs["y"], want[10:])
        self.assert_close(outputs["hidden_next"], want[-1])
        self.assertIn("turns=10", self.printed(model))
        self.assertNotIn("state.read", self.printed(model, "--shape=hidden=2,5"))

    def test_a_policy_for_the_unrolled_layer_with_its_variable_as_an_input_still_applies(self):
        policy = {"version": 1, "precision": "fp16", "graph": "ece61956504f051c", "nodes": {"y#17": "never"}}
        self.write("policy.json", json.dumps(policy))
        self.assertIn("state.read", self.printed(recurrent_layer(normal(10, 2, 4)), "--policy=policy.json"))
        self.ampc("model.tflite", "--policy=policy.json", "--report=net.json", "-o", "net.o")
        products = [op for op in json.loads(self.read("net.json"))["ops"] if op["op"] == "nn.dense"]
        self.assertEqual([op["id"] for op in products if op["dtype"] == "float32"], ["y#17"])
        self.assertEqual(len(products), 20)

    def test_recurrent_layers_run_along_a_run_time_length(self):
        steps, flags = normal(6, 2, 4), ["--shape=x=t,2,4", "--bound=t=7"]
        outputs = self.evaluate(recurrent_layer(steps, signature=[-1, 2, 4]), {"x": steps.reshape(2, 3, 2, 4)}, *flags)
        self.assert_close(outputs["y"].reshape(6, 2, 5), cases.rnn(cases.FORWARD, steps))
        outputs = self.evaluate(keras_loop_along_length(), {"x": steps}, *flags)
        self.assert_close(outputs["last2"], cases.rnn([np.eye(4), WEIGHT, np.zeros(4)], steps, 4))
        self.refuse(keras_loop_along_length(spare_turns=1), "is not a list that gets a row in each turn", flags=flags)

    def test_a_counted_loop_does_not_grow_with_its_turns(self):
        for store in store_by_slices, store_by_update:
            for turns, unused in (3, 0), (12, 0), (12, 2):
                with self.subTest(store.__name__, turns=turns, unused=unused):
                    steps = normal(turns + unused, 2, 4)
                    outputs = self.evaluate(keras_loop(steps, store, unused), {"steps": steps})
                    want = cases.rnn([np.eye(4), WEIGHT, np.zeros(4)], steps[:turns], 4)
                    self.assert_close(outputs["last2"], np.concatenate([want, 0 * steps[turns:]]))
                    self.assert_close(outputs["last1"], want[-1])
            short, long = (self.printed(keras_loop(normal(turns, 2, 4), store)) for turns in (12, 5000))
            self.assertIn("turns=5000", long)
            self.assertNotRegex(long, "take|scatter")
            self.assertEqual(short.count("\n"), long.count("\n"))

    def test_variables_pass_through_a_branch_and_a_loop_that_data_ends(self):
        """if (adds) total += x * scale; while (x[0, 0] < 50) x *= 2, turns += 1."""
        model = Model()
        main, start, yes, no, condition, body = model.main, *(Subgraph(model) for _ in range(5))
        for name, value in ("total", X), ("scale", floats(3)):
            start.operator("ASSIGN_VARIABLE", [handle(start, name), value], [])
        main.operator("CALL_ONCE", [], [], init_subgraph_index=1)
        adds, x, total, turns = main.input(FLAG, "adds"), main.input(X, "x"), handle(main, "total"), handle(main, "n")
        signed = apply(main, "IF", [adds, x, total], X, "signed", then_subgraph_index=2, else_subgraph_index=3)
        yes.outputs = [yes.input(X)]
        scale = apply(yes, "READ_VARIABLE", [handle(yes, "scale")], floats(3))
        add_to(yes, yes.input(HANDLE), apply(yes, "MUL", [yes.outputs[0], scale], X), X)
        no.outputs = [apply(no, "NEG", [no.input(X)], X)]
        no.input(HANDLE)

        last = [main.tensor(X, "doubled"), main.tensor(HANDLE)]
        main.operator("WHILE", [x, turns], last, cond_subgraph_index=4, body_subgraph_index=5)
        corner = apply(condition, "SLICE", [condition.input(X), integers([0, 0]), integers([1, 1])], X)
        condition.input(HANDLE)
        condition.outputs = [apply(condition, "LESS", [corner, floats(50)], FLAG)]
        body.outputs = [apply(body, "MUL", [body.input(X), floats(2)], X), body.input(HANDLE)]
        add_to(body, body.outputs[1], integers(1), COUNT)
        reads = [("total", total, X), ("turns", last[1], COUNT)]
        main.outputs = [signed, last[0], *(apply(main, "READ_VARIABLE", [h], like, name) for name, h, like in reads)]

        xs = floats([10, 60, 1])[:, None, None] * np.ones_like(X)
        outputs = self.evaluate(model, {"adds": np.array([True, False, True]), "x": xs})
        self.assert_close(outputs["signed"][:, 0, 0], floats([10, -60, 1]))
        self.assert_close(outputs["doubled"][:, 0, 0], floats([80, 60, 64]))
        self.assert_close(outputs["total"], X + floats([30, 30, 33])[:, None, None])
        self.assertEqual(outputs["turns"].tolist(), [3, 3, 9])
        fixed = self.printed(model, "--set=adds=true")
        self.assertNotIn("branch.then", fixed)
        self.assertEqual(fixed.count("state.read"), 2)  # the scale is a constant

    def test_quantized_state_starts_at_its_zero_point(self):
        model, steps, scaled = Model(), np.int8([[-18], [-17]]), dict(scales=[0.5], zero_points=[-20])
        graph, like = model.main, steps[0]
        x, given, kept = graph.input(like, "x", **scaled), graph.input(like, "given", **scaled), handle(graph, "kept")
        old = graph.operator("READ_VARIABLE", [kept], [graph.tensor(like, **scaled)])
        sums = [("first", given), ("second", old), ("next", given)]
        graph.outputs = [graph.operator("ADD", [x, sum_], [graph.tensor(like, name, **scaled)]) for name, sum_ in sums]
        graph.operator("ASSIGN_VARIABLE", [kept, graph.outputs[1]], [])
        outputs = self.evaluate(model, {"x": steps}, "--state=next=given")
        self.assertEqual([value.ravel().tolist() for value in outputs.values()], [[-18, -15]] * 2)

    def test_refusals(self):
        nameless, endless = Model(), Model()
        nameless.main.outputs = [apply(nameless.main, "READ_VARIABLE", [nameless.main.input(X, "x")], X)]
        self.refuse(nameless, "names no variable")
        main, condition, body = endless.main, Subgraph(endless), Subgraph(endless)
        main.outputs = [apply(main, "WHILE", [main.input(X, "x")], X, cond_subgraph_index=1, body_subgraph_index=2)]
        total = apply(condition, "SUM", [condition.input(X), integers([0, 1])], floats(0))
        condition.outputs = [apply(condition, "LESS", [total, floats(9)], FLAG)]
        body.outputs = [apply(body, "TILE", [body.input(X), integers([2, 1])], X)]
        self.refuse(endless, "its new value is Tensor[(4, 4)", "its number of turns depends on data")
