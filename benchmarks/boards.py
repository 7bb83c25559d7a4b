"""The microcontrollers that QEMU emulates, and how to build and run a program on each, with no C library."""

import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SUPPORT = Path(__file__).resolve().parent.parent / "examples/firmware"
Words = Sequence[str | Path]


class CommandError(Exception):
    """Holds what the command printed."""


def execute(words: Words, folder: Path) -> str:
    done = subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        raise CommandError(f"{Path(words[0]).name} exited with {done.returncode}: {done.stdout}{done.stderr}".strip())
    return done.stdout


@dataclass(frozen=True)
class Board:
    cpu: str  # as both ampc and GCC spell it
    float_abi: str
    machine: str
    origins: tuple[int, int, int]  # of firmware.ld's flash, external flash and RAM
    megahertz: int  # of board_clock()

    @property
    def is_arm(self) -> bool:
        return self.cpu.startswith("cortex")

    @property
    def ampc_flags(self) -> list[str]:
        return ["--cpu", self.cpu, "--float-abi", self.float_abi]

    def link(self, sources: Words, folder: Path) -> None:
        """Makes firmware.elf."""
        if self.is_arm:
            compiler = ["arm-none-eabi-gcc", f"-mcpu={self.cpu}", f"-mfloat-abi={self.float_abi}"]
        else:
            abi = "ilp32f" if self.float_abi == "hard" else "ilp32"
            compiler = ["riscv64-unknown-elf-gcc", f"-march={self.cpu}", "-misa-spec=2.2", f"-mabi={abi}"]
        origins = zip(["flash", "external", "ram"], self.origins, strict=True)
        layout = [f"-Wl,--defsym={memory}_origin={origin}" for memory, origin in origins]
        flags = ["-O1", "-ffreestanding", "-nostdlib", "-Wl,--gc-sections,--fatal-warnings", "-I.", f"-I{SUPPORT}"]
        inputs: Words = ["-T", SUPPORT / "firmware.ld", SUPPORT / "board.c", *sources, "-lgcc"]
        execute([*compiler, *flags, *layout, *inputs, "-o", "firmware.elf"], folder)

    def run(self, folder: Path) -> str:
        """Runs firmware.elf and returns what it prints. Each instruction lasts a nanosecond."""
        emulator = "qemu-system-arm" if self.is_arm else "qemu-system-riscv32"
        console = "-chardev stdio,id=console -semihosting-config enable=on,chardev=console"
        flags = f"-M {self.machine} -nodefaults -display none {console} -icount shift=0 -kernel firmware.elf"
        return execute([emulator, *flags.split()], folder)

    def instructions(self, ticks: int) -> int:
        return ticks * 1000 // self.megahertz


ENLARGED_MICROBIT = "microbit -global nrf51-soc.flash-size=0x400000 -global nrf51-soc.sram-size=0x400000"
VIRT = "virt -bios none"

BOARDS = {
    "m0": Board("cortex-m0", "soft", ENLARGED_MICROBIT, (0, 0x100000, 0x20000000), 16),
    "m4": Board("cortex-m4", "hard", "mps2-an386", (0, 0x21000000, 0x20000000), 25),
    "m4-softfp": Board("cortex-m4", "softfp", "mps2-an386", (0, 0x21000000, 0x20000000), 25),
    "m4-soft": Board("cortex-m4", "soft", "mps2-an386", (0, 0x21000000, 0x20000000), 25),
    "m7": Board("cortex-m7", "hard", "mps2-an500", (0, 0x60000000, 0x20000000), 25),
    "m33": Board("cortex-m33", "hard", "mps2-an505", (0x10000000, 0x80000000, 0x80800000), 20),
    "m55": Board("cortex-m55", "hard", "mps3-an547", (0, 0x60000000, 0x70000000), 32),
    "rv32": Board("rv32imafc", "hard", VIRT, (0x80000000, 0x81000000, 0x82000000), 1000),
    "rv32-soft": Board("rv32imac", "soft", VIRT, (0x80000000, 0x81000000, 0x82000000), 1000),
}
