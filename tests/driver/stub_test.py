"""The header, as the compilers of applications see it."""

import ctypes
import mmap

import numpy as np
from command import ROOT, STRICT, CommandTest
from models import DIGITS, DIGITS_FOLDER, DOUBLE, sum_of

CALLS = """
#include "net.h"
#include "net.h"
static unsigned char workspace[NET_WORKSPACE_BYTES + 1] __attribute__((aligned(NET_WORKSPACE_ALIGN)));
int main(void) {
    const int shape[] = NET_X_SHAPE;
    float x[NET_X_ELEMENTS] = {1, 2, 3, 4}, y[NET_OUTPUT0_BYTES / sizeof(float)];
    if (NET_X_RANK != 2 || shape[0] != 1 || shape[1] != 4) return 1;
    if (net_run(0, y, workspace) != NET_NULL_POINTER || net_run(x, y, 0) != NET_NULL_POINTER) return 2;
    if (net_run(x, y, workspace + 1) != NET_MISALIGNED_WORKSPACE) return 3;
    return net_run(x, y, workspace) == NET_OK && y[3] == 8 ? 0 : 4;
}
"""

CONVERSIONS = """
#include <stdio.h>
#include "net.h"
int main(void) {
    float wide;
    for (uint32_t bits = 0; bits < 65536; bits++) wide = WIDEN((uint16_t)bits), fwrite(&wide, 4, 1, stdout);
    for (uint16_t bits; fread(&wide, 4, 1, stdin); fwrite(&bits, 2, 1, stdout)) bits = NARROW(wide);
}
"""

PARALLEL = """
#include <string.h>
#include "ampc_pool.h"
#include "net.h"
static _Alignas(NET_WORKSPACE_ALIGN) unsigned char workspace[NET_WORKSPACE_BYTES];
int main(void) {
    float image[NET_IMAGE_ELEMENTS], alone[10], together[10];
    for (int i = 0; i < NET_IMAGE_ELEMENTS; i++) image[i] = (float)(i % 7) / 7;
    AmpcPool *pool = ampc_pool_create(NET_THREADS);
    int status = net_run(image, alone, workspace) | net_run_parallel(image, together, workspace, ampc_pool_for, pool);
    ampc_pool_destroy(pool);
    return status || memcmp(alone, together, sizeof alone);
}
"""


def widen_bfloat16(bits):
    return (bits.astype("u4") << 16).view("f4")


def widen_float16(bits):
    return bits.view("f2").astype("f4")


class Stub(CommandTest):
    def check_alone(self, header="net.h"):
        self.write("alone.c", f'#include <errno.h>\n#include <stdio.h>\n#include "{header}"\n')
        for compiler in ["cc", "-std=c99"], ["cc", "-std=gnu2x"], ["c++", "-std=gnu++20", "-xc++"]:
            self.execute(*compiler, *STRICT, "-Wconversion", "-fsyntax-only", "alone.c")

    def test_c_and_cpp_programs_call_it(self):
        self.ampc("-", "-o", "net.o", input=DOUBLE)
        self.write("main.c", CALLS)
        for compiler in "cc", "c++":
            self.execute(compiler, *STRICT, "main.c", "net.o", "-o", "main")
            self.execute("./main")

    def test_the_example_classifies_digits(self):
        self.ampc(*DIGITS, "-o", "digits.o")
        self.execute("cc", *STRICT, "-I.", DIGITS_FOLDER / "main.c", "digits.o", "-o", "main")
        self.assertIn("of 200 held-out digits are right", self.execute("./main").stdout)

    def test_the_pool_gives_the_same_bits(self):
        self.ampc(*DIGITS, "--threads", "3", "-o", "net.o")
        self.check_alone()
        stub = ROOT / "runtime_stub"
        self.execute(
            "cc", *STRICT, f"-I{stub}", self.write("main.c", PARALLEL), stub / "ampc_pool.c", "net.o", "-pthread"
        )
        self.execute("./a.out")

    def test_names_from_the_model_are_inert(self):
        names = [
            "a.b",
            "a_b",
            "A_B",
            "a_b_1",
            "int",
            "class",
            "workspace",
            "stack",
            "pool",
            "output0",
            "uint16_t",
            "errno",
            "linux",
            "NULL",
            "EOF",
            "__x",
            "7up",
            "net_run",
        ]
        self.ampc("-", "--threads", "2", "-o", "net.o", input=sum_of(names))
        self.check_alone()

    def test_the_header_can_follow_windows_h(self):
        self.ampc("-", "--target=x86_64-windows", "-o", "net.o", input=sum_of(["small", "interface", "hyper", "near"]))
        self.write("main.c", '#include <windows.h>\n#define small char /* as in Microsoft\'s */\n#include "net.h"\n')
        self.execute("x86_64-w64-mingw32-gcc", *STRICT, "-fsyntax-only", "main.c")

    def test_prefixes(self):
        self.write("net.ir", DOUBLE)
        for words, header, function in [
            (["-o", "my-net.v2.o"], "my-net.v2.h", "my_net_v2_run"),
            (["-o", "3d"], "3d.h", "_3d_run"),
            (["-o", "x.o", "--name", "Wake", "--header", "wake.h"], "wake.h", "Wake_run"),
        ]:
            self.ampc("net.ir", *words)
            self.assertIn(f"int {function}(const float *x, float *output0, void *workspace);", self.read(header))
            self.assertRegex(self.execute("nm", "-gj", words[1]).stdout, rf"^{function}\n{function}_for_header_\w+\n$")

    def test_a_header_links_only_with_its_own_object(self):
        self.write("main.c", CALLS)
        self.ampc("-", "--cpu", "x86-64", "--name", "net", "-o", "other.o", input=DOUBLE.replace("(1, 4)", "(1, 8)"))
        for form, output in ("obj", "net.o"), ("asm", "net.s"):
            self.ampc("-", "--cpu", "x86-64", "--emit", form, "-o", output, input=DOUBLE)
        without_the_pragma = ["cc", "-U__PRAGMA_REDEFINE_EXTNAME"]
        for compiler in ["cc"], ["c++"], ["cc", "-flto"], ["clang-19"], without_the_pragma:
            link = [*compiler, "-O2", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", "main.c"]
            self.assertIn("net_run_for_header_", self.execute(*link, "other.o", status=1).stderr)
            self.execute(*link, "net.o")
            self.execute("./a.out")
        self.execute("clang-19", "main.c", "net.s")

    def test_new_weights_keep_the_header_and_the_plain_name(self):
        headers = set()
        for factor in 3, 5:
            model = f"def @main(%x: Tensor[(1), float32]) {{ %x * {factor}f }}"
            self.ampc("-", "-o", "net.o", input=model)
            headers.add(self.read("net.h"))
            self.execute("cc", "-shared", "net.o", "-o", f"{factor}.so")
            x, y, workspace = ctypes.c_float(2), ctypes.c_float(), mmap.mmap(-1, 4096)
            run = ctypes.CDLL(str(self.folder / f"{factor}.so")).net_run
            self.assertEqual(run(*map(ctypes.byref, [x, y, ctypes.c_char.from_buffer(workspace)])), 0)
            self.assertEqual(y.value, 2 * factor)
        self.assertEqual(len(headers), 1)

    def test_conversions_round_to_nearest_even(self):
        self.write("main.c", CONVERSIONS)
        for name, widen, infinity in ("bf16", widen_bfloat16, 0x7F80), ("fp16", widen_float16, 0x7C00):
            self.ampc("-", "--narrow-io", "--precision", name, "-o", "net.o", input=DOUBLE)
            self.check_alone()
            self.execute("cc", f"-DWIDEN=net_{name}_to_float", f"-DNARROW=net_float_to_{name}", "main.c")
            low = np.arange(infinity, dtype="u2")
            values = widen(low).astype("f8")
            ties = (values + np.diff(values, append=2 * values[-1] - values[-2]) / 2).astype("f4")
            wide = np.concatenate(
                [widen(low), np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf), [np.inf]], dtype="f4"
            )
            want = np.concatenate([low, low, low + low % 2, low + 1, [infinity]]).astype("u2")
            nan = np.array([0x7F800001], "u4").view("f4")
            printed = self.execute("./a.out", input=np.concatenate([wide, -wide, nan]).tobytes(), text=False).stdout
            np.testing.assert_array_equal(np.frombuffer(printed, "f4", 65536), widen(np.arange(65536).astype("u2")))
            narrowed = np.frombuffer(printed, "u2", offset=4 * 65536)
            np.testing.assert_array_equal(narrowed[:-1], np.concatenate([want, want | 0x8000]))
            self.assertGreater(narrowed[-1], infinity)

    def test_an_application_without_the_unit_does_not_build(self):
        self.write("main.c", '#include "net.h"\n')
        for cpu, lacking, complaint in [
            ("cortex-m4", ["-mcpu=cortex-m4", "-mfloat-abi=soft"], "uses the FPU"),
            ("cortex-m55", ["-mcpu=cortex-m55+nomve", "-mfloat-abi=hard"], "uses Helium"),
        ]:
            self.ampc("-", "--cpu", cpu, "-o", "net.o", input=DOUBLE)
            check = ["arm-none-eabi-gcc", "-ffreestanding", "-fsyntax-only", "main.c"]
            self.execute(*check, f"-mcpu={cpu}", "-mfloat-abi=hard")
            self.assertIn(complaint, self.execute(*check, *lacking, status=1).stderr)
        self.ampc("-", "-o", "net.o", input=DOUBLE)
        self.assertIn("not compiled for a Cortex-M", self.execute(*check, "-mcpu=cortex-m4", status=1).stderr)
