"""Attention, softmax and layer norm each run as one kernel, and give what NumPy gives for their separate steps."""

import json

import numpy as np
from command import CommandTest

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return np.float32(RANDOM.normal(size=shape))


def softmax(x, axis=-1):
    with np.errstate(invalid="ignore"):
        powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def scores(t):
    return t["q"] @ t["k"].transpose(0, 2, 1)


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def attend(shares):
    return f"nn.batch_matmul({shares}, %v, transpose_b=False)"


SCORES = "nn.batch_matmul(%q, %k, transpose_b=True)"

# q is (6, n, 10), k is (6, m, 10), v is (6, m, 21), and seen is (n, m).
ANY_LENGTH = {
    attend(f"nn.softmax({SCORES} * 0.25f)"): lambda t: softmax(scores(t) / 4) @ t["v"],
    attend(f"nn.softmax(where(%seen, {SCORES}, log(0f)))"):
        lambda t: softmax(np.where(t["seen"], scores(t), -np.inf)) @ t["v"],
    attend(f"sigmoid({SCORES})"): lambda t: 1 / (1 + np.exp(-scores(t))) @ t["v"],
}

# n is 75 and m is 53. The heads are two samples of three, or three pairs that share their keys and values.
FIXED_LENGTH = {
    attend(f"reshape(nn.softmax(reshape({SCORES}, newshape=[2, 3, 75, 53]) + %padding), newshape=[6, 75, 53])"):
        lambda t: softmax(scores(t).reshape(2, 3, 75, 53) + t["padding"]).reshape(6, 75, 53) @ t["v"],
    attend(f"nn.softmax({SCORES} + %bias)"): lambda t: softmax(scores(t) + t["bias"]) @ t["v"],
    """nn.batch_matmul(reshape(nn.softmax(reshape(nn.batch_matmul(reshape(%q, newshape=[3, 150, 10]),
        strided_slice(%k, begin=[0], end=[3]), transpose_b=True), newshape=[6, 75, 53]) + cast(%seen, dtype="float32")),
        newshape=[3, 150, 53]), strided_slice(%v, begin=[3], end=[6]), transpose_b=False)""":
        lambda t: softmax(t["q"] @ t["k"][:3].repeat(2, 0).transpose(0, 2, 1) + t["seen"]) @ t["v"][3:].repeat(2, 0),
    """nn.batch_matmul(%v, nn.softmax(nn.batch_matmul(%k, %q, transpose_b=True), axis=1), transpose_a=True,
        transpose_b=False)""": lambda t: (softmax(scores(t)) @ t["v"]).transpose(0, 2, 1),
    f"nn.log_softmax({SCORES} * 0.5f)": lambda t: np.log(softmax(scores(t) / 2)),
}

# x and y are (3, n, 200).
LINES = {
    "nn.softmax(%x)": lambda t: softmax(t["x"]),
    "nn.layer_norm(%x + %y, %gain, %gain)": lambda t: standardized(t["x"] + t["y"]) * t["gain"] + t["gain"],
    "nn.dense(nn.layer_norm(%y, %gain, %gain), %layer)":
        lambda t: (standardized(t["y"]) * t["gain"] + t["gain"]) @ t["layer"].T,
    "%y * rsqrt(mean(%y * %y, axis=[2], keepdims=True) + 0.5f)":
        lambda t: t["y"] / np.sqrt((t["y"] ** 2).mean(-1, keepdims=True) + 0.5),
}

WEIGHTS = {"bias": normal(6, 75, 53), "gain": normal(200), "layer": normal(7, 200) / 14}


def attention_inputs(n, m):
    """Some rows see nothing, and others meet an infinity or a NaN."""
    t = {"q": normal(6, n, 10), "k": normal(6, m, 10), "v": normal(6, m, 21), "seen": RANDOM.random((n, m)) < 0.7}
    t["seen"][1::9] = False
    t["q"][0, n // 2, 3], t["q"][1, -1, 0], t["v"][5, 0, 2] = np.nan, np.inf, np.nan
    return t


class BundleTest(CommandTest):
    def model(self, forms, inputs, lengths=None):
        """`lengths` gives the sizes that are to be run-time lengths their names."""
        def declare(name, tensor):
            shape = ", ".join(f'"{lengths[size]}"' if size in (lengths or {}) else str(size) for size in tensor.shape)
            return f"%{name}: Tensor[({shape}), {tensor.dtype}]"

        np.savez(self.folder / "weights.npz", **WEIGHTS)
        parameters = [*(declare(*each) for each in inputs.items()), *(f"%{name}" for name in WEIGHTS)]
        text = f"def @main({', '.join(parameters)}) {{ ({', '.join(forms)},) }}"
        return [self.write("net.ir", text), "--weights=weights.npz"]

    def report(self, *words):
        self.ampc(*words, "-o", "net.o", "--report=net.json")
        return json.loads(self.read("net.json"))

    def kinds(self, *words):
        return [step["description"].split()[0] for step in self.report(*words)["steps"]]

    def run_model(self, words, inputs):
        np.savez(self.folder / "in.npz", **inputs)
        self.ampc("run", *words, "--input=in.npz", "-o", "out.npz")
        with np.load(self.folder / "out.npz") as outputs:
            return list(outputs.values())

    def check(self, forms, words, inputs, tolerance=3e-5):
        for (text, form), found in zip(forms.items(), self.run_model(words, inputs), strict=True):
            with np.errstate(all="ignore"):
                wanted = form({**inputs, **WEIGHTS})
            np.testing.assert_allclose(found.reshape(wanted.shape), wanted, tolerance, tolerance, err_msg=text)

    def test_every_form_of_attention_is_one_kernel(self):
        forms, inputs = ANY_LENGTH | FIXED_LENGTH, attention_inputs(75, 53) | {"padding": normal(2, 1, 1, 53)}
        model = self.model(forms, inputs)
        kinds = self.kinds(*model, "--precision=fp32")
        self.assertEqual([kind for kind in kinds if kind != "map"], ["attention"] * len(forms))
        for flags in ["--threads=4"], ["--imitate=cortex-m4"]:
            self.check(forms, [*model, "--precision=fp32", *flags], inputs)
        self.check(forms, [*model, "--precision=bf16", "--imitate=znver4"], inputs, 0.15)

    def test_attention_follows_its_lengths(self):
        model = [*self.model(ANY_LENGTH, attention_inputs(75, 53), {75: "n", 53: "m"}), "--precision=fp32"]
        model += ["--bound=n=150", "--bound=m=70"]
        self.assertEqual(self.kinds(*model).count("attention"), len(ANY_LENGTH))
        for n, m, threads in (2, 1, 1), (149, 33, 4):
            self.check(ANY_LENGTH, [*model, f"--threads={threads}"], attention_inputs(n, m))

    def test_a_call_may_have_fewer_heads_than_their_bound(self):
        forms, inputs = dict([next(iter(ANY_LENGTH.items()))]), attention_inputs(75, 53)
        model = [*self.model(forms, inputs, {6: "heads"}), "--precision=fp32", "--bound=heads=11", "--threads=2"]
        self.assertIn("attention", self.kinds(*model))
        self.check(forms, model, inputs)

    def test_reproducible_bits_do_not_depend_on_the_blocks(self):
        inputs = attention_inputs(75, 53)
        model = [*self.model(ANY_LENGTH, inputs), "--precision=fp16", "--reproducible"]
        host, small = (self.run_model([*model, *flags], inputs) for flags in (["--threads=2"], ["--imitate=cortex-m4"]))
        self.assertEqual([each.tobytes() for each in host], [each.tobytes() for each in small])

    def test_the_workspace_grows_with_the_length_and_not_with_its_square(self):
        """That holds for a mask too, if it follows from vectors."""
        inputs = {name: normal(2, 75, 16) for name in "qkv"} | {"time": np.int32(RANDOM.permutation(75))}
        is_later = "expand_dims(%time, axis=1) < %time"
        forms = {attend(f"nn.softmax({SCORES} + where({is_later}, log(0f), 0f))"):
                 lambda t: softmax(np.where(t["time"][:, None] < t["time"], -np.inf, scores(t))) @ t["v"]}
        model = self.model(forms, inputs, {75: "n"})
        self.check(forms, [*model, "--precision=fp32", "--bound=n=150"], inputs)
        for cpu in "haswell", "cortex-m55":
            short, long = (self.report(*model, "--precision=fp16", f"--cpu={cpu}", f"--bound=n={n}")["workspace_bytes"]
                           for n in (300, 3000))
            self.assertLess(long, 15 * short)

    def test_attention_stays_one_kernel_while_a_query_fits_a_step(self):
        forms, inputs = dict([next(iter(ANY_LENGTH.items()))]), attention_inputs(75, 53)
        model = [*self.model(forms, inputs), "--precision=fp32", "--imitate=cortex-m4"]
        self.assertEqual(self.kinds(*model, "--step-work=10000"), ["attention"])
        self.check(forms, [*model, "--step-work=10000"], inputs)
        self.assertNotIn("attention", self.kinds(*model, "--step-work=3000"))

    def test_a_batch_of_heads_is_not_copied(self):
        def heads(name):
            return f"reshape(transpose(%{name}, axes=[0, 2, 1, 3]), newshape=[6, 75, 10])"

        def wanted(t):
            q, k, v = (t[name].transpose(0, 2, 1, 3) for name in "qkv")
            return (softmax(q @ k.transpose(0, 1, 3, 2) / 4) @ v).transpose(0, 2, 1, 3)

        shares = f"nn.softmax(nn.batch_matmul({heads('q')}, {heads('k')} * 0.25f, transpose_b=True))"
        y = f"reshape(nn.batch_matmul({shares}, {heads('v')}, transpose_b=False), newshape=[2, 3, 75, 10])"
        forms, inputs = {f"transpose({y}, axes=[0, 2, 1, 3])": wanted}, {name: normal(2, 75, 3, 10) for name in "qkv"}
        model = [*self.model(forms, inputs), "--precision=fp32", "--threads=2"]
        self.assertEqual(self.kinds(*model), ["attention"])
        self.check(forms, model, inputs)

    def test_transposes_move_whole_patches(self):
        inputs = {"x": normal(3, 37, 21), "y": normal(40, 9, 2), "z": np.int8(normal(4, 50) * 40), "w": normal(37, 1)}
        forms = {"transpose(%x, axes=[0, 2, 1])": lambda t: t["x"].transpose(0, 2, 1),
                 "transpose(%x * %w, axes=[2, 0, 1])": lambda t: (t["x"] * t["w"]).transpose(2, 0, 1),
                 "transpose(%y, axes=[1, 0, 2])": lambda t: t["y"].transpose(1, 0, 2),
                 "transpose(%z)": lambda t: t["z"].T}
        model = [*self.model(forms, inputs), "--precision=fp32"]
        for cpu in "znver4", "neoverse-n2":
            plan = self.ampc(*model, f"--imitate={cpu}", "--emit=plan").stdout
            self.assertEqual(plan.count("transposed"), len(forms))
            self.check(forms, [*model, f"--imitate={cpu}"], inputs, 0)

    def test_softmax_and_the_norms_take_a_few_lines_at_a_time(self):
        inputs = {"x": normal(3, 47, 200), "y": normal(3, 47, 200)}
        model = [*self.model(LINES, inputs), "--precision=fp32", "--imitate=haswell"]
        self.assertNotIn("reduce", self.kinds(*model))
        self.check(LINES, model, inputs)
        model = [*self.model(LINES, inputs, {47: "n"}), "--precision=fp32", "--bound=n=60", "--threads=2"]
        self.check(LINES, model, inputs)
