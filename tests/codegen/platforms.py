"""The systems that tests can run a C program on through an emulator, each with a CPU that has vectors."""

import pathlib
from typing import NamedTuple

WASI = pathlib.Path(__file__).with_name("wasi.mjs")


class Platform(NamedTuple):
    """Each of these is the start of a command."""

    options: str
    compiler: str
    emulator: str


def cortex_a(cpu, machine):
    return Platform(
        f"--target arm-linux-gnueabihf --cpu {cpu}", "arm-linux-gnueabihf-gcc -static", f"qemu-arm -cpu {machine}"
    )


def risc_v(cpu, bits):
    """`bits` is the length of the machine's vectors."""
    emulator = f"qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0,vlen={bits}"
    return Platform(f"--cpu {cpu}", "riscv64-linux-gnu-gcc -static", emulator)


def webassembly(options="", engine=""):
    return Platform(
        f"--target wasm32-wasi {options}", "clang-19 --target=wasm32-wasi", f"node --no-warnings {engine} {WASI}"
    )


PLATFORMS = {
    "wasm": webassembly(),
    "wasm-relaxed": webassembly("--features relaxed-simd", "--experimental-wasm-relaxed-simd"),
    "a7": cortex_a("cortex-a7", "cortex-a7"),
    "a8": cortex_a("cortex-a8", "cortex-a8"),
    "arm11": cortex_a("arm1176jzf-s", "cortex-a8"),
    "rvv": risc_v("rv64gcv", 128),
    "rvv-on-longer": risc_v("rv64gcv", 1024),
    "rvv256": risc_v("rv64gcv_zvl256b", 256),
    "rvv512": risc_v("rv64gcv_zvl512b", 512),
    "wine": Platform("--target x86_64-w64-mingw32 --cpu native", "x86_64-w64-mingw32-gcc", "wine main.exe"),
}
