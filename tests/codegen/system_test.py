"""Objects for macOS and Windows. Each is linked by lld with no library, and loader.c then runs the program's code."""

import platform
import re

import numpy as np
import platform_test
from command import ROOT, STRICT
from cpu_test import small_network
from platform_test import UNSUPPORTED_CPU, four_small_networks
from platforms import PLATFORMS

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

# Checks the weights file and the stored sample, and then that steps give the same bits as one call.
FIRMWARE = """#include "net.h"
static const _Alignas(NET_WORKSPACE_ALIGN) unsigned char file[] = {%s};
static _Alignas(NET_WORKSPACE_ALIGN) char near[NET_WORKSPACE_NEAR_BYTES] = {1}, far[NET_WORKSPACE_FAR_BYTES] = {1};
static int depth, calls;
void net_before_kernel(int kernel) { depth += kernel, calls++; }
void net_after_kernel(int kernel) { depth -= kernel; }
int start(float *x, float *y) {
    const struct net_weights *weights;
    struct net_job job;
    if (net_check_weights(file, sizeof file, &weights) || net_self_test(y, weights, near, far)) return 1;
    if (net_run(x, y, weights, near, far) || net_start(&job, x, y + NET_OUTPUT0_ELEMENTS, weights, near, far)) return 2;
    while (net_step(&job) == NET_PENDING) continue;
    for (int i = 0; i < NET_OUTPUT0_BYTES; i++)
        if (((char *)y)[i] != ((char *)y)[NET_OUTPUT0_BYTES + i]) return 3;
    return depth || !calls;
}
"""
MAIN = "int main(void) { static float x[NET_X_ELEMENTS], y[2 * NET_OUTPUT0_ELEMENTS]; return start(x, y); }\n"

WINDOWS_LINKER = "lld-link-19 /WX /nodefaultlib /entry:start /subsystem:console /filealign:4096 /out:program"
APPLE_LINKER = "ld64.lld-19 -fatal_warnings -platform_version macos 11 11 -dead_strip -e _start -o program"


class SystemTest(platform_test.PlatformCase):
    def link(self, triple, source):
        """Returns the command that runs the program, but for its last word."""
        is_windows, is_x86 = "windows" in triple, triple.startswith("x86_64")
        freestanding = "-O1", "-ffreestanding", "-fno-stack-protector", "-mno-stack-arg-probe"
        self.execute("clang-19", f"--target={triple}", *STRICT, *freestanding, "-c", self.write("start.c", source))
        linker = WINDOWS_LINKER if is_windows else f"{APPLE_LINKER} -arch {triple.split('-')[0]}"
        self.execute(*linker.split(), "start.o", "net.o")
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
                self.execute(*self.link(triple, START % "net_run_parallel(x, y, workspace, in_turn, 0)"), 1)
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
            command = self.link(triple, START % call)
            self.execute(*command, 1)
            np.testing.assert_array_equal(self.outputs(count), np.arange(count))
        self.execute(*command, 0, status=UNSUPPORTED_CPU)

    def test_a_section_for_the_weights(self):
        net = four_small_networks()
        model, expected = [*self.save(net), "--precision=fp32", "-o", "net.o"], self.expected(net)
        net.sample().tofile(self.folder / "x.bin")
        for triple, name in ("x86_64-apple-macos11", "__weights"), ("x86_64-pc-windows-msvc", ".weights"):
            self.ampc(*model, "--target", triple, "--weights-section", name)
            self.execute(*self.link(triple, START % "net_run(x, y, workspace)"), 1)
            self.assert_near(self.outputs(expected.size), expected, "fp32")
            self.assertIn(name, self.execute("llvm-objdump-19", "-h", "program").stdout)
        self.assert_refused([*model, "--target=arm64-apple-macos", "--weights-section=a,b,c"], "SEGMENT,SECTION")
        for triple, name in ("arm64-apple-macos", "__DATA,__bss"), ("x86_64-windows", ".bss"), ("wasm32", ".text"):
            self.assert_refused([*model, "--target", triple, "--weights-section", name], "cannot go in a section")

    def test_the_options_for_firmware(self):
        model = [*self.save(small_network()), "--precision=fp16", "--input=x.npy", "--self-test", "--hooks"]
        model += ["--weights-out=net.weights", "--step-work=16K", "--ram=near=1K", "--ram=far=1M", "-o", "net.o"]
        small_network().sample().tofile(self.folder / "x.bin")

        def source_for(*options):
            self.ampc(*model, *options)
            return FIRMWARE % ",".join(map(str, (self.folder / "net.weights").read_bytes()))

        for triple, cpus in SYSTEMS.items():
            with self.subTest(triple):
                self.execute(*self.link(triple, source_for("--target", triple, "--cpu", cpus)), 1)
        for options, compiler, emulator in PLATFORMS["wasm"], PLATFORMS["a7"]:
            with self.subTest(options):
                main = self.write("main.c", source_for(*options.split()) + MAIN)
                self.execute(*compiler.split(), *STRICT, main, "net.o", "-o", "main")
                self.execute(*emulator.split(), "./main")

    def test_a_list_is_refused_where_the_cpu_cannot_be_asked(self):
        model = self.save(four_small_networks())
        self.assert_refused(
            [*model, "--target=aarch64-windows", "--cpu=oryon-1,cortex-a76", "-o", "net.o"], "cannot ask"
        )

    def test_code_for_a_later_mac_runs_on_the_first(self):
        types = "%x: Tensor[(8, 64), int8], %w: Tensor[(16, 64), int8]"
        self.write("net.ir", f'def @main({types}) {{ nn.dense(%x, %w, out_dtype="int32") }}')
        for triple, instruction in ("aarch64-linux-gnu", "smmla"), ("arm64-apple-macos", "sdot"):
            code = self.ampc("net.ir", "--target", triple, "--cpu=apple-m2", "--emit=asm").stdout
            self.assertEqual(set(re.findall(r"\b(smmla|sdot)\b", code)), {instruction})
