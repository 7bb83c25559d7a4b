"""Whole programs for Windows on x86-64, under Wine."""

import os

import platform_test
from command import ROOT, STRICT

# Asks Windows to unwind the stack from a task, through the model's frames, and exits with 0 if that reaches main.
UNWINDER = """#include <windows.h>
#include "ampc_pool.h"
#include "net.h"
static float x[NET_X_ELEMENTS], y[NET_OUTPUT0_ELEMENTS], again[NET_OUTPUT0_ELEMENTS];
static _Alignas(NET_WORKSPACE_ALIGN) char workspace[NET_WORKSPACE_BYTES];
static void *caller_of_main;
static int unwound;
static void unwind(void *pool, void (*task)(void *, int), void *argument, int count) {
    void *frames[32];
    for (int i = CaptureStackBackTrace(0, 32, frames, NULL); i-- > 0;) unwound |= frames[i] == caller_of_main;
    ampc_pool_for(pool, task, argument, count);
}
int main(void) {
    caller_of_main = __builtin_return_address(0);
    for (int i = 0; i < NET_X_ELEMENTS; i++) x[i] = (float)(i % 7);
    AmpcPool *pool = ampc_pool_create(NET_THREADS);
    if (!pool || net_run(x, y, workspace)) return 1;
    for (int round = 0; round < 300; round++) {
        if (net_run_parallel(x, again, workspace, unwind, pool) || memcmp(y, again, sizeof y)) return 2;
        if (round % 100 == 0) Sleep(50);
    }
    ampc_pool_destroy(pool);
    return unwound ? 0 : 3;
}
"""


class WineTest(platform_test.PlatformCase):
    def setUp(self):
        super().setUp()
        os.environ.update(WINEPREFIX=str(self.folder / "wine"), WINEDEBUG="-all")
        self.addCleanup(self.execute, "wineserver", "--wait")

    def test_networks_the_pool_and_unwinding(self):
        self.check_networks(("wine", precision) for precision in platform_test.BOUNDS)
        self.ampc(
            "net.ir",
            "--weights=weights.npz",
            "--target=x86_64-pc-windows-msvc",
            "--cpu=haswell,x86-64",
            "--precision=fp32",
            "--threads=3",
            "-o",
            "net.o",
        )
        self.execute(
            "x86_64-w64-mingw32-gcc",
            *STRICT,
            "-O1",
            f"-I{ROOT}/runtime_stub",
            self.write("main.c", UNWINDER),
            ROOT / "runtime_stub/ampc_pool.c",
            "net.o",
            "-o",
            "threads.exe",
        )
        self.execute("wine", "threads.exe")
