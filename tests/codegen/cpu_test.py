"""Objects on CPUs that they were not built for, and in programs that guard their branches."""

import platform
import unittest

from command import STRICT
from network import Network, NetworkTest, error_of

CALLER = """#include <stdio.h>
#include "net.h"
static float x[NET_X_ELEMENTS], y[NET_OUTPUT0_ELEMENTS];
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES];
static void in_turn(void *pool, void (*task)(void *, int), void *argument, int count) {
    for (int i = 0; i < count && !pool; i++) task(argument, i);
}
int main(void) {
    int first = net_run(x, y, workspace), second = net_run_parallel(x, y, workspace, in_turn, 0);
    puts(first != second ? "unsteady" : first == NET_UNSUPPORTED_CPU ? "refused" : first == NET_OK ? "ran" : "failed");
}
"""

# For a program without a C library, a puts() that exits with the second letter of its text.
EXIT = """static void puts(const char *text) {
    register long status __asm__("%s") = text[1], call __asm__("%s") = 93;
    __asm__ volatile("%s" : : "r"(status), "r"(call));
}"""
AARCH64_EXIT, RISCV_EXIT = EXIT % ("x0", "x8", "svc 0"), EXIT % ("a0", "a7", "ecall")
WITHOUT_LIBC = ["-ffreestanding", "-nostdlib", "-static", "-Wl,-e,main"]

# For each CPU that ampc builds for, QEMU's CPUs that must run the object and those that it must refuse.
X86_64 = {
    "x86-64": (["qemu64"], []),
    "x86-64-v2": (["Nehalem"], ["core2duo"]),
    "haswell": (["Haswell", "max"], ["qemu64", "Nehalem", "SandyBridge", "max,-fma", "max,-xsave", "max,level=4"]),
    "znver3": (["Haswell"], ["max,-avx2"]),
    "bdver2": (["Haswell"], ["SandyBridge"]),
    "sapphirerapids": ([], ["max"]),
}
AARCH64 = {
    "cortex-a72": (["cortex-a53"], []),
    "cortex-a76": (["cortex-a76", "max"], ["cortex-a72"]),
    "neoverse-n2": (["max", "max,sve=off"], ["cortex-a72", "neoverse-n1"]),
}


def small_network():
    net = Network((1, 8, 6, 6))
    net.call(f"nn.softmax(nn.batch_flatten(nn.relu({net.convolve('%x', 8, 16, 3)})))")
    return net


class CpuTest(NetworkTest):
    def build(self, cpu, *flags):
        model = self.save(small_network())
        self.ampc(*model, "--cpu", cpu, "--precision", "bf16", "--threads", "2", "-o", "net.o", *flags)

    def check_refusals(self, architecture, cpus):
        for cpu, (able, unable) in cpus.items():
            self.build(cpu)
            self.assertEqual(self.execute("nm", "-u", "net.o").stdout, "")
            self.execute(f"{architecture}-linux-gnu-gcc", *STRICT, "-static", self.write("main.c", CALLER), "net.o")
            for machine in able + unable:
                with self.subTest(cpu=cpu, machine=machine):
                    said = self.execute(f"qemu-{architecture}", "-cpu", machine, "./a.out").stdout
                    self.assertEqual(said, "ran\n" if machine in able else "refused\n")

    def test_an_older_x86_64_is_refused(self):
        self.check_refusals("x86_64", X86_64)

    def test_an_older_aarch64_is_refused(self):
        self.check_refusals("aarch64", AARCH64)

    def test_risc_v_believes_the_kernel(self):
        """This QEMU has no riscv_hwprobe, like an old kernel. A newer kernel's answer is put in place of the call."""
        self.write("main.c", CALLER.replace("#include <stdio.h>", RISCV_EXIT))
        zba, zicond, unknown_key = 1 << 3, 1 << 35, "li a1, -1; sd a1, 16(a0);"
        for cpu, answer, machine, want in [
            ("rv64gc_zba", None, "", "ran"),
            ("rv64gc_zba", f"li a1, {zba};", "", "ran"),
            ("rv64gc_zba", f"li a1, {~zba};", "", "refused"),
            ("rv64gc_zfhmin", f"li a1, {zba | zicond};", ",Zfh=true", "refused"),
            ("rv64gc_zfhmin", f"{unknown_key} li a1, 0;", ",Zfh=true", "ran"),
            ("rv64gc,rv64gcv", None, ",v=false", "ran"),
            ("rv64gcv_zvl256b", None, ",v=true,vlen=128", "refused"),
            ("rv64gcv_zvl256b", None, ",v=true,vlen=256", "ran"),
        ]:
            self.build(cpu)
            self.build(cpu, "--emit", "asm")
            call = f"{answer} sd a1, 8(a0); li a0, 0" if answer else "ecall"
            self.write("net.s", self.read("net.o").replace("ecall", call))
            self.execute("clang-19", "--target=riscv64-linux-gnu", "-c", "net.s")
            self.execute("riscv64-unknown-elf-gcc", *WITHOUT_LIBC, "-Wl,--no-relax", "main.c", "net.o")
            self.execute("qemu-riscv64", "-cpu", f"rv64{machine}", "./a.out", status=ord(want[1]))

    @unittest.skipUnless(platform.machine() == "x86_64", "needs an x86-64")
    def test_run_takes_another_makers_cpu_or_refuses_it(self):
        """These have instructions, such as FMA4 and XOP, that no current CPU has."""
        model, expected = self.save(small_network()), self.expected(small_network())
        for cpu in "bdver1", "bdver2", "bdver4", "btver2":
            self.assertLess(error_of(self.run_model(model, "--cpu", cpu, "--precision", "fp32"), expected), 1e-5)
        self.assert_refused(["run", *model, "--cpu", "cortex-m4", "--input", "x.npy", "-o", "y.npy"], "cannot run")

    def test_linking_keeps_branch_protection(self):
        self.write("start.c", '#include "net.h"\nint start(float *x, void *w) { return net_run(x, x + 999, w); }\n')
        for cpu, compiler, flag, kept in [
            ("haswell", "x86_64-linux-gnu-gcc", "-fcf-protection", "IBT, SHSTK"),
            ("neoverse-n2", "aarch64-linux-gnu-gcc", "-mbranch-protection=standard", "BTI, PAC"),
        ]:
            self.build(cpu)
            self.execute(compiler, flag, "-nostdlib", "-shared", "-fPIC", "start.c", "net.o", "-o", "net.so")
            self.assertIn(kept, self.execute("readelf", "-n", "net.so").stdout)

    def test_indirect_branches_land_on_pads(self):
        """QEMU enforces BTI in a program that is marked for it, which rules out Debian's C library."""
        self.build("neoverse-n2")
        self.write("main.c", CALLER.replace("#include <stdio.h>", AARCH64_EXIT))
        self.execute("aarch64-linux-gnu-gcc", *WITHOUT_LIBC, "-mbranch-protection=standard", "main.c", "net.o")
        self.assertIn("BTI", self.execute("readelf", "-n", "a.out").stdout)
        self.execute("qemu-aarch64", "-cpu", "max", "./a.out", status=ord("ran"[1]))

        for cpu, pad in ("haswell", "endbr64"), ("cortex-m85", "bti"):
            self.build(cpu, "--emit", "asm")
            for function in "net_run", "net_run_parallel", "net_task":
                self.assertRegex(self.read("net.o"), rf"\n{function}:\n(\s*\..*\n)*\s*(pac)?{pad}")
