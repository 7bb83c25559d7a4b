"""The manual's fragments of firmware and of build files, each put into a program or a project as a user would."""

import onnx.parser
from command import ROOT, STRICT
from installed import InstalledTest
from manual import snippets

MODEL = """<ir_version: 8, opset_import: ["" : 17]>
net (float[1, 2] image) => (float[1, 2] output0) <float[2, 2] w = {1.5, 2.25, 3, 4}> { output0 = MatMul(image, w) }"""

# Fails unless the statements, which end with a `status`, have run the model.
PROGRAM = """#include "net.h"
static const float image[] = {1, 2};
static float scores[2];
_Alignas(NET_WORKSPACE_ALIGN) unsigned char workspace[1024];
%s
int main(void) {
%s
    return status || scores[0] != 7.5F || scores[1] != 10.25F;
}
"""
PLAIN = PROGRAM % ("", "int status = net_run(image, scores, workspace);")

# Its cycle counter goes up by one each time that it is read.
BOARD = """static struct { uint32_t CYCCNT; } counter;
#define DWT (counter.CYCCNT++, &counter)
#define feed_watchdog() (void)0
"""


class Snippets(InstalledTest):
    def setUp(self):
        super().setUp()
        onnx.save(onnx.parser.parse_model(MODEL), self.folder / "net.onnx")
        self.write("main.c", PLAIN)

    def compile_model(self, *options):
        self.ampc("net.onnx", "--precision=fp32", *options, "-o", "net.o")

    def run_c(self, declarations, statements, status=0):
        self.execute("cc", *STRICT, self.write("main.c", PROGRAM % (declarations, statements)), "net.o")
        self.execute("./a.out", status=status)

    def test_banks_and_the_self_test(self):
        banks, self_test = snippets("docs/firmware.md", "c")
        self.compile_model("--ram=dtcm=32K", "--ram=sram=256K")
        self.run_c("", banks)
        self.compile_model("--self-test")
        checked = f"{{ {self_test} }} int status = net_run(image, scores, workspace);"
        self.run_c("#define enter_safe_mode() return 2", checked)

    def test_the_linker_rule_is_that_of_the_example(self):
        (rule,) = snippets("docs/firmware.md", "ld")
        self.assertIn(rule, (ROOT / "examples/firmware/firmware.ld").read_text())

    def test_steps_and_hooks(self):
        steps, hooks = snippets("docs/steps.md", "c")
        self.compile_model("--step-work=20000", "--hooks")
        self.run_c(BOARD + hooks, steps + "if (!cycles[0] || !names[0][0]) return 2;")

    def test_a_weights_file(self):
        (check,) = snippets("docs/weights-files.md", "c")
        self.compile_model("--weights-out=net.weights")
        file = ",".join(map(str, (self.folder / "net.weights").read_bytes()))
        slot = (
            f"_Alignas(NET_WORKSPACE_ALIGN) const unsigned char slot[] = {{{file}}};\n#define use_factory_weights() 2"
        )
        for missing, status in (0, 0), (1, 2):
            self.run_c(slot, f"size_t slot_bytes = sizeof slot - {missing};\n{check}", status)

    def test_cmake(self):
        opening = "cmake_minimum_required(VERSION 3.22)\nproject(app C)\nadd_executable(app main.c)\n"
        model, own_flags, _zephyr = snippets("docs/build-systems.md", "cmake")
        self.write("CMakeLists.txt", f"{opening}{model}add_library(board_flags INTERFACE)\n{own_flags}")
        self.execute("cmake", "-G", "Ninja", "-B", "build")
        self.execute("ninja", "-C", "build")
        self.execute("build/app")

    def test_meson(self):
        self.write("meson.build", "project('app', 'c')\n" + snippets("docs/build-systems.md", "meson")[0])
        self.execute("meson", "setup", "build")
        self.execute("ninja", "-C", "build")
        self.execute("build/app")

    def test_make(self):
        self.write("Makefile", "main: main.o net.o\n" + snippets("docs/build-systems.md", "make")[0])
        self.execute("make", "-j2")
        self.execute("./main")
