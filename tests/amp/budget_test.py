"""--max-error on a compilation: alone, with a policy, for another machine, and with the budgets of memory."""

import json

import numpy as np
from stacks import MODEL, WIDTH, StackTest, relative_error

M4 = ["--cpu=cortex-m4", "--precision=bf16"]
MAIN = f"""
#include <stdio.h>
#include "net.h"
int main(void) {{
    static _Alignas(NET_WORKSPACE_ALIGN) unsigned char workspace[NET_WORKSPACE_BYTES];
    float x[{WIDTH}], y[{WIDTH}];
    while (fread(x, sizeof x, 1, stdin))
        if (net_run(x, y, workspace) || !fwrite(y, sizeof y, 1, stdout)) return 1;
}}
"""


class BudgetTest(StackTest):
    def setUp(self):
        super().setUp()
        self.write_stack(4)

    def linked_error(self, compiler, *emulator):
        self.write("main.c", MAIN)
        self.execute(compiler, *(["-static"] if emulator else []), "main.c", "net.o", "-o", "main")
        printed = self.execute(*emulator, "./main", input=self.samples.tobytes(), text=False).stdout
        return relative_error(np.frombuffer(printed, np.float32).reshape(-1, WIDTH), self.outputs("--precision=fp32"))

    def test_the_object_has_the_error_that_the_search_measured(self):
        bound = 0.75 * self.error_of("--precision=bf16")
        facts = self.report("--precision=bf16", "--max-error", bound, "--max-ram=4K")
        self.assertLessEqual(facts["error"], bound)
        self.assertAlmostEqual(self.linked_error("cc"), facts["error"], 9)
        self.assertEqual(facts["widened_ops"], sum(op["dtype"] == "float32" for op in facts["ops"]))

    def test_reproducible_code_has_that_error_on_another_machine(self):
        facts = self.report("--target=aarch64-linux-gnu", "--reproducible", "--precision=bf16", "--max-error=0.004")
        self.assertTrue(0 < facts["error"] <= 0.004 and facts["widened_ops"], facts["error"])
        self.assertAlmostEqual(self.linked_error("aarch64-linux-gnu-gcc", "qemu-aarch64"), facts["error"], 7)

    def test_tune_then_build_gives_the_same_object(self):
        self.ampc(*MODEL, *M4, "--max-error=0.004", "-o", "net.o")
        searched = (self.folder / "net.o").read_bytes()
        self.ampc("tune", *MODEL, *M4, "--max-error=0.004", "-o", "policy.json")
        self.assertTrue(json.loads(self.read("policy.json"))["nodes"])
        self.ampc(*MODEL[:3], M4[0], "--policy=policy.json", "-o", "net.o")
        self.assertEqual((self.folder / "net.o").read_bytes(), searched)

    def test_a_policy_is_only_checked(self):
        error = self.error_of("--precision=bf16")
        self.write("policy.json", '{"version": 1}')
        words = [*MODEL, "--policy=policy.json", "-o", "net.o", "--max-error"]
        self.assert_refused([*words, error / 2], f"the error is {error:.3g}, which is 2 times", "adds the most error")
        self.assertFalse((self.folder / "net.o").exists())
        self.ampc(*words, 1.001 * error)

    def test_flash_limits_how_much_may_be_widened(self):
        narrowest = self.report(*M4)
        bound, layer_bytes = 0.75 * narrowest["error"], 2 * WIDTH * WIDTH
        needed = self.report(*M4, "--max-error", bound)["flash_bytes"]
        self.assertGreater(needed, narrowest["flash_bytes"] + layer_bytes)

        facts = self.report(*M4, "--max-error", bound, "--max-flash", needed, "--max-ram=2K")
        self.assertTrue(facts["error"] <= bound and facts["flash_bytes"] <= needed and facts["ram_bytes"] <= 2048)
        words = [*MODEL, *M4, "-o", "net.o", "--max-error", bound, "--max-flash", narrowest["flash_bytes"]]
        self.assert_refused(words, "within the other budgets", f"reached is {narrowest['error']:.3g}", "--max-flash")

    def test_a_budget_that_no_plan_meets_is_the_error(self):
        words = [*MODEL, *M4, "-o", "net.o", "--max-error=0.1", "--max-ram=100"]
        self.assert_refused(words, "the least RAM that would do")

    def test_a_bound_needs_samples(self):
        self.assert_refused([*MODEL[:3], "-o", "net.o", "--max-error=0.1"], "--input", status=2)

    def test_a_model_of_integers_is_not_told_to_narrow_its_floats(self):
        for dtype, is_told in ("int8", False), ("float32", True):
            model = self.write("relu.ir", f"def @main(%x: Tensor[(64), {dtype}]) {{ nn.relu(%x) }}")
            message = self.ampc(model, "--max-ram=16", "-o", "net.o", status=1).stderr
            self.assertEqual("keeps float32" in message, is_told, message)
