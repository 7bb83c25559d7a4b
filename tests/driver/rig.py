"""A program, for this machine or an emulated board, that puts an object through whatever its header offers."""

import json
import re
import sys

import numpy as np
from codegen.network import NetworkTest
from command import ROOT, STRICT

sys.path.append(str(ROOT / "benchmarks"))
from boards import BOARDS  # noqa: E402

HOST = r"""
#include <stdio.h>
#include "board.h"
void board_print(const char *text) { fputs(text, stdout); }
void board_print_number(uint64_t number) { printf("%llu", (unsigned long long)number); }
uint64_t board_clock(void) { return 0; }
"""

# It prints names and numbers. Each array is followed by a guard, and the job is moved between its steps.
PROGRAM = r"""
#include "board.h"
#include "net.h"
#define ALIGNED __attribute__((aligned(64)))
#define ARRAY(name, bytes) static unsigned char name[(bytes) + 64] ALIGNED;
#ifdef __ELF__
#define CONSTANT(name) static const unsigned char name[] ALIGNED __attribute__((section(".rodata.rig.weights")))
#else
#define CONSTANT(name) static const unsigned char name[] ALIGNED
#endif
@DECLARATIONS@
static void show(const char *name, uint64_t value) {
    board_print(name), board_print(" "), board_print_number(value), board_print("\n");
}
static uint32_t hash;
static void soil(volatile unsigned char *bytes, unsigned count) { while (count--) bytes[count] = 0xFF; }
static void digest(const unsigned char *bytes, unsigned count) {
    while (count--) hash = hash * 16777619u + bytes[count];
}
static unsigned trespasses;
static void check_guard(const unsigned char *bytes, unsigned count) {
    for (unsigned i = count - 64; i < count; i++) trespasses += bytes[i] != 0xFF;
}
#ifdef NET_WEIGHTS_BYTES
static const struct net_weights *weights;
#endif
#ifdef NET_KERNEL_COUNT
static int inside = -1, pieces[NET_KERNEL_COUNT + 1];
void net_before_kernel(int kernel) { trespasses += inside >= 0 || kernel >= NET_KERNEL_COUNT, inside = kernel; }
void net_after_kernel(int kernel) { trespasses += inside != kernel, inside = -1, pieces[kernel]++; }
#endif

static int run_whole(void) { return net_run(@ARGUMENTS@); }
#ifdef NET_STEP_WORK
static uint64_t steps, longest;
static int run_in_steps(void) {
    static struct net_job jobs[2];
    volatile unsigned char *from = (void *)&jobs[0], *to = (void *)&jobs[1], *other;
    soil(from, sizeof *jobs);
    int status = net_start(jobs, @ARGUMENTS@);
    if (status != NET_OK) return status;
    do {
        for (unsigned i = 0; i < sizeof *jobs; i++) to[i] = from[i], from[i] = 0xFF;
        other = from, from = to, to = other;
        uint64_t start = board_clock();
        status = net_step((struct net_job *)from);
        uint64_t ticks = board_clock() - start;
        if (ticks > longest) longest = ticks;
        steps++;
    } while (status == NET_PENDING);
    trespasses += net_step((struct net_job *)from) != NET_NO_JOB;
    return status;
}
#endif

static void try(const char *name, int (*run)(void)) {
    hash = 0;
    @SOIL_ALL@
    @RESET@
    uint64_t ticks = 0;
    for (int call = 0; call < @CALLS@; call++) {
        @SOIL_WORKSPACE@
        uint64_t start = board_clock();
        int status = run();
        ticks += board_clock() - start;
        board_print(name), show("_status", (uint64_t)status);
        if (status == NET_OK) { @DIGEST@ }
    }
    @CHECK_GUARDS@
    board_print(name), show("_hash", hash);
    board_print(name), show("_ticks", ticks);
}

int main(void) {
#ifdef NET_WEIGHTS_BYTES
    int verdict = net_check_weights(file, NET_WEIGHTS_BYTES, &weights);
    show("check", (uint64_t)verdict);
    if (verdict != NET_OK) return 0;
#endif
    try("whole", run_whole);
#ifdef NET_STEP_WORK
    try("stepped", run_in_steps);
    show("steps", steps), show("longest_ticks", longest);
#endif
#ifdef NET_KERNEL_COUNT
    for (int i = 0; i < NET_KERNEL_COUNT; i++)
        board_print("kernel"), board_print_number((uint64_t)i), show("", (uint64_t)pieces[i]);
#endif
#ifdef NET_WRONG_RESULT
    show("self_test", (uint64_t)net_self_test(@TEST_ARGUMENTS@));
#endif
    show("trespasses", trespasses);
    return 0;
}
"""


def program(report, constants, lengths, calls):
    """`constants` has the bytes of in0, in1 and so on, and of any weights `file`."""
    inputs = [f"in{i}" for i in range(len(report["inputs"]))]
    outputs = {f"out{i}": port["bytes"] for i, port in enumerate(report["outputs"])}
    state = {"state": "NET_STATE_BYTES"} if report["state_bytes"] else {}
    banks = {f"bank_{bank['name']}": f"NET_WORKSPACE_{bank['name'].upper()}_BYTES" for bank in report["banks"]}
    banks = banks or {"workspace": "NET_WORKSPACE_BYTES"}
    weights = ["weights"] if "code_id" in report else []
    arrays, memory = {**outputs, **state, **banks}, [*weights, *state, *banks]

    def each(function, names):
        return " ".join(f"{function}({name}, sizeof {name});" for name in names)

    def cast(names):
        return [f"(void *){name}" for name in names]

    parts = {
        "DECLARATIONS": "\n".join(
            [
                *(f"CONSTANT({name}) = {{{str(list(data))[1:-1]}}};" for name, data in constants.items()),
                *(f"ARRAY({name}, {size})" for name, size in arrays.items()),
            ]
        ),
        "ARGUMENTS": ", ".join([*cast([*inputs, *outputs]), *map(str, lengths), *memory]),
        "TEST_ARGUMENTS": ", ".join([*cast(outputs), *memory]),
        "RESET": f"trespasses += net_reset({', '.join([*weights, *state])}) != NET_OK;" if state else "",
        "CALLS": str(calls),
        "SOIL_ALL": each("soil", arrays),
        "SOIL_WORKSPACE": each("soil", banks),
        "DIGEST": each("digest", outputs),
        "CHECK_GUARDS": each("check_guard", arrays),
    }
    return re.sub(r"@(\w+)@", lambda name: parts[name[1]], PROGRAM)


class RigTest(NetworkTest):
    def build(self, *words, board=None):
        """Writes net.o, and leaves its report in self.built."""
        self.board = BOARDS[board] if board else None
        self.ampc(*words, *(self.board.ampc_flags if board else []), "-o", "net.o", "--report=net.json")
        self.built = json.loads(self.read("net.json"))
        return self.built

    def drive(self, inputs, lengths=(), calls=1, platform=None):
        """Runs net.o with any weights in file.bin, and returns what was printed: of a status, the last."""
        ports = enumerate(zip(self.built["inputs"], inputs, strict=True))
        constants = {f"in{i}": np.ascontiguousarray(tensor, port["dtype"]).tobytes() for i, (port, tensor) in ports}
        if "code_id" in self.built:
            constants["file"] = (self.folder / "file.bin").read_bytes()
        self.write("main.c", program(self.built, constants, lengths, calls))
        if self.board:
            self.board.link(["main.c", "net.o"], self.folder)
            printed = self.board.run(self.folder)
        else:
            compiler, emulator = (platform.compiler.split(), platform.emulator.split()) if platform else (["cc"], [])
            sources = ["main.c", self.write("host.c", HOST), "net.o"]
            self.execute(*compiler, *STRICT, f"-I{ROOT}/examples/firmware", *sources, "-o", "main.exe")
            printed = self.execute(*emulator, "./main.exe").stdout
        facts = {name: int(value) for name, value in map(str.split, printed.splitlines())}
        self.assertEqual(facts.get("trespasses", 0), 0)
        return facts

    def assert_sound(self, facts):
        """Steps gave the bits of a whole run, and a self-test passed."""
        self.assertEqual([facts.get(name, 0) for name in ("check", "stepped_status", "self_test")], [0, 0, 0])
        self.assertEqual(facts["whole_status"], 0)
        self.assertEqual(facts.get("stepped_hash", facts["whole_hash"]), facts["whole_hash"])
