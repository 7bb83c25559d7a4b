"""Objects for macOS and Windows. Each is linked by lld with no library, and loader.c then runs the program's code."""

import platform
import re

import numpy as np
import platform_test
from command import ROOT, STRICT
from platform_test import UNSUPPORTED_CPU, four_small_networks

SYSTEMS = {
    "x86_64-apple-macos11": "haswell,x86-64",
    "arm64-apple-macos11": "apple-m1",
    "x86_64-pc-windows-msvc": "haswell,x86-64",
    "aarch64-pc-windows-msvc": "cortex-a76,cortex-a72",
}

# The workspace has a first value, so that it takes as much room in the file as in memory.
START = """#include "net.h"
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES + 1] = {1};
void in_turn(void *pool, void (*task)(void *, int), void *argument, int count) {
    for (int i = 0; i < count && !pool; i++) task(argument, i);
}
int start(float *x, float *y) { return %s; }
"""


class SystemTest(platform_test.PlatformCase):
    def link(self, triple, call):
        """Returns the command that runs the program, but for its last word."""
        is_windows, is_x86 = "windows" in triple, triple.startswith("x86_64")
        self.assertEqual(self.execute("llvm-nm-19", "-u", "net.o").stdout, "")
        self.execute(
            "clang-19",
            f"--target={triple}",
            *STRICT,
            "-O1",
            "-ffreestanding",
            "-fno-stack-protector",
            "-mno-stack-arg-probe",
            "-c",
            self.write("start.c", START % call),
        )
        if is_windows:
            self.execute(
                "lld-link-19",
                "/WX",
                "/nodefaultlib",
                "/entry:start",
                "/subsystem:console",
                "/filealign:4096",
                "start.o",
                "net.o",
                "/out:program",
            )
        else:
            self.execute(
                "ld64.lld-19",
                "-fatal_warnings",
                "-arch",
                triple.split("-")[0],
                "-platform_version",
                "macos",
                "11",
                "11",
                "-dead_strip",
                "-e",
                "_start",
                "start.o",
                "net.o",
                "-o",
                "program",
            )
        headers = self.execute("llvm-objdump-19", "-p", "program").stdout
        entry = re.search(r"(?:AddressOfEntryPoint|entryoff)\s+(\w+)", headers)[1]
        architecture = "x86_64" if is_x86 else "aarch64"
        self.execute(
            f"{architecture}-linux-gnu-gcc",
            *STRICT,
            "-static",
            *["-DWINDOWS"] * is_windows,
            ROOT / "tests/codegen/loader.c",
            "-o",
            "loader",
        )
        emulator = [] if architecture == platform.machine() else [f"qemu-{architecture}"]
        return [*emulator, "./loader", "program", int(entry, 16 if is_windows else 10)]

    def outputs(self, count):
        return np.fromfile(self.folder / "y.bin", np.float32, count)

    def test_networks_run_and_keep_to_the_conventions(self):
        net = four_small_networks()
        model, expected = self.save(net), self.expected(net)
        net.sample().tofile(self.folder / "x.bin")
        for triple, cpus in SYSTEMS.items():
            with self.subTest(triple):
                self.ampc(*model, "--target", triple, "--cpu", cpus, "--precision=fp16", "--threads=2", "-o", "net.o")
                self.execute(*self.link(triple, "net_run_parallel(x, y, workspace, in_turn, 0)"), 1)
                self.assert_near(self.outputs(expected.size), expected, "fp16")
                code = self.execute("llvm-objdump-19", "-d", "--no-show-raw-insn", "net.o").stdout
                self.assertNotRegex(code, r"\b[xw]18\b|\bmrs\b|\bsyscall\b|\bsvc\b")
                unwinding = self.execute("llvm-objdump-19", "-h", "net.o").stdout
                self.assertIn(".pdata" if "windows" in triple else "__compact_unwind", unwinding)

    def test_windows_is_asked_about_the_cpu_and_has_its_stack_probed(self):
        count = 1100  # of outputs, whose pointers take more than two pages
        np.arange(count, dtype=np.float32).tofile(self.folder / "x.bin")
        self.write("net.ir", f"def @main(%x: Tensor[({count}), float32]) {{ split(%x, indices_or_sections={count}) }}")
        call = f"net_run(x, {''.join(f'y + {i}, ' for i in range(count))}workspace)"
        for triple, cpu in ("x86_64-pc-windows-msvc", "x86-64"), ("aarch64-pc-windows-msvc", "cortex-a76"):
            self.ampc("net.ir", "--target", triple, "--cpu", cpu, "--precision=fp32", "-o", "net.o")
            command = self.link(triple, call)
            self.execute(*command, 1)
            np.testing.assert_array_equal(self.outputs(count), np.arange(count))
        self.execute(*command, 0, status=UNSUPPORTED_CPU)

    def test_a_section_for_the_weights(self):
        net = four_small_networks()
        model, expected = [*self.save(net), "--precision=fp32", "-o", "net.o"], self.expected(net)
        net.sample().tofile(self.folder / "x.bin")
        for triple, name in ("x86_64-apple-macos11", "__weights"), ("x86_64-pc-windows-msvc", ".weights"):
            self.ampc(*model, "--target", triple, "--weights-section", name)
            self.execute(*self.link(triple, "net_run(x, y, workspace)"), 1)
            self.assert_near(self.outputs(expected.size), expected, "fp32")
            self.assertIn(name, self.execute("llvm-objdump-19", "-h", "program").stdout)
        self.assert_refused([*model, "--target=arm64-apple-macos", "--weights-section=a,b,c"], "SEGMENT,SECTION")

    def test_a_list_is_refused_where_the_cpu_cannot_be_asked(self):
        model = self.save(four_small_networks())
        for triple, cpus in ("arm64-apple-macos", "apple-m1,apple-m2"), ("aarch64-windows", "oryon-1,cortex-a76"):
            self.assert_refused([*model, "--target", triple, "--cpu", cpus, "-o", "net.o"], "cannot ask")
