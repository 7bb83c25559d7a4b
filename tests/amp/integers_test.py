"""--weight-bits and --precision int8, and the integers that --max-error may choose."""

import json
import re

import numpy as np
from layers import M4, MODEL, PLAIN, WIDTH, LayersTest
from stacks import relative_error

SAMPLES = "--input=samples.npy"
FEW_ROWS = f"Tensor[(8, {WIDTH}), float32]"


class IntegersTest(LayersTest):
    def write_all(self, lines=PLAIN, **weights):
        self.write_model(lines, FEW_ROWS, **weights)
        self.write_samples("samples.npy", 16, 8)

    def outputs(self, *flags):
        self.ampc("run", *MODEL, SAMPLES, *flags, "-o", "out.npy")
        return np.load(self.folder / "out.npy")

    def products(self, *flags):
        return [tuple(op["formats"].values()) for op in self.report(*flags)["ops"] if op["op"] == "nn.dense"]

    def test_weights_that_are_multiples_of_a_scale_lose_nothing(self):
        """Each channel has a scale of its own, and with 4 bits each block. One channel is all zeros."""
        random = np.random.RandomState(1)
        for bits, lowest, scales in (8, -127, (WIDTH, 1)), (4, -8, (WIDTH, WIDTH // 32)):
            integers = random.randint(lowest, -lowest, size=(WIDTH, WIDTH))
            integers[:, ::32], integers[5] = lowest, 0
            steps = np.repeat(2.0 ** random.randint(-9, 0, size=scales), WIDTH // scales[1], axis=1)
            self.write_model(["take(%a, %x, axis=0)"], f"Tensor[({WIDTH}), int32]", a=integers * steps)
            np.save(self.folder / "samples.npy", np.arange(WIDTH, dtype=np.int32))
            np.testing.assert_array_equal(self.outputs("--weight-bits", bits), integers * steps)
            self.assertLess(self.report("--weight-bits", bits)["weight_bytes"], 1.3 * integers.size * bits / 8)

    def test_a_tied_table_keeps_8_bits(self):
        lines = ["take(%a, %x, axis=0)", "nn.dense(%0, %b)", "nn.matmul(%1, %c)"]
        table = np.random.RandomState(1).normal(size=(300, WIDTH))
        self.write_model(lines, "Tensor[(2), int32]", a=table, c=table.T.copy())
        facts = self.report("--weight-bits=4")
        self.assertEqual([op["formats"]["weights"] for op in facts["ops"]], ["int8", "int4", "int8"])
        self.assertLess(facts["weight_bytes"], 1.4 * table.size)

    def test_samples_correct_the_bias_in_every_layout(self):
        """The input is nearly constant, so nearly all the error of rounding the weights is a shift."""
        for call, x, weights in [
            ("nn.matmul(%x, %a)", (16, 64), (64, 24)),
            ("nn.conv2d(%x, %a, groups=2)", (1, 64, 6, 6), (8, 32, 3, 3)),
            ('nn.conv1d(%x, %a, data_layout="NWC", kernel_layout="WIO")', (1, 18, 40), (3, 40, 8)),
        ]:
            self.write_model([call], f"Tensor[{x}, float32]", a=np.random.RandomState(1).normal(size=weights))
            channels = np.linspace(1, 2, max(x)).reshape([-1 if extent == max(x) else 1 for extent in x])
            np.save(self.folder / "samples.npy", np.float32(channels + self.random.normal(size=x) / 100))
            self.ampc(*MODEL, "--weight-bits=4", "--emit=amp", "-o", "blind.ir")
            self.ampc("run", "blind.ir", "--precision=fp32", SAMPLES, "-o", "blind.npy")
            wanted = self.outputs("--precision=fp32")
            blind = relative_error(np.load(self.folder / "blind.npy"), wanted)
            self.assertLess(10 * relative_error(self.outputs("--weight-bits=4"), wanted), blind, call)

    def test_weights_that_are_shared_the_other_way_round(self):
        """As in a tied autoencoder. The second product's bias must not be corrected along the first one's axes."""
        weights = np.random.RandomState(1).normal(size=(40, WIDTH))
        self.write_all(["nn.dense(%x, %a)", "nn.relu(%0)", "nn.matmul(%1, %a)"], a=weights)
        self.assertLess(relative_error(self.outputs("--weight-bits=8"), self.outputs("--precision=fp32")), 0.02)
        self.assertTrue(0.005 < self.report("--precision=int8", SAMPLES)["error"] < 0.03)

    def test_samples_of_unusual_sizes(self):
        self.write_all(["nn.dense(%x, %a)"])
        samples, words = np.load(self.folder / "samples.npy"), [*MODEL, "--precision=int8", SAMPLES, "-o", "net.o"]
        np.save(self.folder / "samples.npy", samples * np.float32(1e-12))
        self.assertTrue(0.001 < self.report("--precision=int8", SAMPLES)["error"] < 0.02)
        np.save(self.folder / "samples.npy", samples * 0)
        self.assertIn("input 'x' is 0 in every sample", self.ampc(*words).stderr)
        samples[3, 0, 0] = np.nan
        np.save(self.folder / "samples.npy", samples)
        self.assertIn("input 'x' is NaN", self.ampc(*words).stderr)
        self.assert_refused([*words, "--narrow-io"], "cannot make 'x' int8")

    def test_an_output_that_is_always_nan_meets_no_bound(self):
        self.write_all(["nn.dense(%x, %a)"])
        samples = np.load(self.folder / "samples.npy")
        samples[..., 0] = np.nan
        np.save(self.folder / "samples.npy", samples)
        self.write("policy.json", '{"version": 1, "precision": "fp16"}')
        words = [*MODEL, SAMPLES, "--max-error=0.01", "-o", "net.o"]
        self.assert_refused(words, "is NaN on the samples even in float32")
        self.assert_refused([*words, "--policy=policy.json"], "the error is inf")
        plain = self.ampc(*MODEL, SAMPLES, M4, "--emit=amp")
        self.assertIn("stays in float32", plain.stderr)
        self.assertNotIn("float16", plain.stdout)
        samples[-1] = 1
        np.save(self.folder / "samples.npy", samples)
        self.assertNotIn("is NaN", self.ampc(*MODEL, SAMPLES, M4, "--emit=amp").stderr)

    def test_int8_has_the_error_that_its_trial_had_and_its_policy_needs_no_samples(self):
        self.write_all()
        words = [*MODEL, M4, "--precision=int8", SAMPLES]
        measured = float(self.on_terminal(*words, "-o", "net.o").split("int8, error ")[1].split()[0])
        direct = (self.folder / "net.o").read_bytes()
        self.assertEqual(self.products(*words[2:]), [("int8", "int8", "fp32")] * 2)
        self.assertAlmostEqual(json.loads(self.read("net.json"))["error"] / measured, 1, delta=0.05)
        self.assertLess(measured, 0.02)
        self.ampc("tune", *words, "-o", "policy.json")
        self.assertIn("to ampc tune too", self.ampc(*MODEL, "--policy=policy.json", "--narrow-io", "--emit=amp").stderr)
        self.ampc(*MODEL, M4, "--policy=policy.json", "-o", "net.o")
        self.assertEqual((self.folder / "net.o").read_bytes(), direct)

    def test_a_layer_that_int8_would_ruin_is_widened(self):
        """One channel is a thousand times the others, and the next layer ignores it."""
        loud, deaf = np.eye(WIDTH), np.eye(WIDTH)
        loud[0, 0], deaf[0, 0] = 1000, 0
        self.write_all([*PLAIN, "nn.relu(%3)", "nn.dense(%4, %c)"], a=loud, b=deaf)
        formats = [each[0] for each in self.products("--precision=int8", SAMPLES)]
        self.assertIn(formats, [["int8", "fp32", "int8"], ["int8", "bf16", "int8"]])  # if the host multiplies that
        self.assertLess(json.loads(self.read("net.json"))["error"], 0.02)

    def test_narrow_io_is_int8(self):
        self.write_all()
        facts = self.report("--precision=int8", "--narrow-io", SAMPLES)
        self.assertEqual([port["dtype"] for port in facts["inputs"] + facts["outputs"]], ["int8"] * 2)
        self.assertTrue(0.005 < facts["error"] < 0.03, facts["error"])

    def test_an_input_that_is_also_an_output_has_a_scale_as_both(self):
        self.write_all(["nn.dense(%x, %a)", "(%0, %x)"])
        self.report("--precision=int8", "--narrow-io", SAMPLES)
        scales = dict(re.findall(r"NET_(\w+)_SCALE (.*)", self.read("net.h")))
        self.assertEqual(scales["OUTPUT1"], scales["X"])

    def test_a_bound_chooses_among_all_formats(self):
        self.write_all()
        chosen = {}
        for bound in 0.001, 0.05, 0.5:
            chosen[bound] = {each[1] for each in self.products(M4, SAMPLES, "--max-error", bound)}
            self.assertLess(json.loads(self.read("net.json"))["error"], bound)
        self.assertEqual(chosen, {0.001: {"fp16"}, 0.05: {"int8"}, 0.5: {"int8"}})
        self.assertEqual({each[1] for each in self.products(M4, SAMPLES)}, {"fp16"})
        squeezed = self.products(M4, SAMPLES, "--max-error=0.5", "--max-flash=30K")
        self.assertIn("int4", {each[1] for each in squeezed})

    def test_compare_gives_bytes_shares_and_alternatives(self):
        """The identity loses nothing, so the other layer has all the error."""
        self.write_all(a=np.eye(WIDTH))
        facts = json.loads(self.ampc("compare", *MODEL, SAMPLES, "--weight-bits=8", "--json").stdout)
        self.assertEqual([op["weight_bytes"] for op in facts["ops"]], [0, WIDTH * (WIDTH + 4)] * 2)
        np.testing.assert_allclose([op["error_share"] for op in facts["ops"]], [0, 0, 0, 1], atol=1e-6)
        errors = {other["weights"]: other["error"] for other in facts["alternatives"]}
        self.assertAlmostEqual(errors["int8"] / facts["error"], 1, delta=0.01)
        self.assertEqual(sorted(errors, key=errors.get), ["fp32", "fp16", "bf16", "int8", "int4"])

    def test_bad_usage(self):
        self.write_all()
        for flags, phrase in (["--precision=int8"], "--input"), (["--weight-bits=8", "--offload=dnnl"], "oneDNN"):
            self.assert_refused([*MODEL, *flags, "-o", "net.o"], phrase, status=2)
