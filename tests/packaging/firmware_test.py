"""The digit classifier as firmware under QEMU, alone and with other models in one image."""

import os
import re
import shutil

import numpy as np
from command import AMPC, ROOT
from digits import read_tensors
from driver.models import DIGITS, SAMPLES
from installed import BOARDS, DigitsTest, InstalledTest

# `whole` and `tight` are the classifier under two budgets. They take turns in one workspace.
SHARING = r"""
#include "board.h"
#include "tight.h"
#include "whole.h"
static const float images[][WHOLE_IMAGE_ELEMENTS] = {IMAGES};
static union {
    _Alignas(WHOLE_WORKSPACE_ALIGN) unsigned char whole[WHOLE_WORKSPACE_BYTES];
    _Alignas(TIGHT_WORKSPACE_ALIGN) unsigned char tight[TIGHT_WORKSPACE_BYTES];
} workspace;
static union { float reals[20]; uint32_t bits[20]; } results;
int main(void) {
    for (unsigned i = 0; i < sizeof images / sizeof *images; i++) {
        if (whole_run(images[i], results.reals, &workspace) || tight_run(images[i], results.reals + 10, &workspace))
            return 1;
        for (int j = 0; j < 20; j++) board_print_number(results.bits[j]), board_print(" ");
    }
    return 0;
}
"""


class Firmware(DigitsTest):
    def test_the_example(self):
        done = self.execute(
            ROOT / "examples/firmware/run", self.folder / "my firmware", env={**os.environ, "AMPC": AMPC}
        )
        self.assert_reads_digits(done.stdout)

    def test_the_wake_word_example_hears_each_loud_stretch_once(self):
        levels = [0] * 30 + [25] * 30 + [0] * 30 + [25] * 18
        rows = ", ".join("{" + ", ".join([str(level)] * 40) + "}" for level in levels)
        self.write("sound.h", f"static const float sound[][40] = {{{rows}}};")
        self.ampc(ROOT / "tests/packaging/loudness.ir", *BOARDS["m4"].ampc_flags, "-o", "wake.o")
        BOARDS["m4"].link([ROOT / "examples/wake_word/firmware.c", "wake.o"], self.folder)
        self.assertEqual(BOARDS["m4"].run(self.folder), "heard at 480 ms\nheard at 1080 ms\n")

    def test_the_example_on_other_boards(self):
        for name in "m55", "rv32":
            with self.subTest(name):
                board = BOARDS[name]
                self.ampc(*DIGITS, *board.ampc_flags, "--precision=fp16", "--narrow-io", "-o", "digits.o")
                board.link([ROOT / "examples/firmware/main.c", "digits.o"], self.folder)
                self.assert_reads_digits(board.run(self.folder))

    def test_models_share_an_image_and_a_workspace(self):
        images = read_tensors("samples")["image"][:8].reshape(8, -1)
        rows = ",".join("{" + ",".join(map(str, image)) + "}" for image in images)
        self.write("main.c", SHARING.replace("IMAGES", rows))
        self.ampc("run", *DIGITS, "--precision=fp32", "--input", SAMPLES, "-o", "want.npy")
        want = np.load(self.folder / "want.npy")[:8]
        models = {"whole": ["--precision=fp32"], "tight": ["--precision=fp16", "--max-ram=7K"], "spare": []}

        for name in "m4", "m55", "rv32":
            with self.subTest(name):
                board = BOARDS[name]
                for model, options in models.items():
                    self.ampc(*DIGITS, *board.ampc_flags, *options, "-o", f"{model}.o")
                board.link(["main.c", "whole.o", "tight.o"], self.folder)
                needed = self.sizes()
                board.link(["main.c", "spare.o", "whole.o", "tight.o"], self.folder)  # nothing calls the spare
                self.assertEqual(self.sizes(), needed)

                got = np.array(board.run(self.folder).split(), "u4").view("f4").reshape(8, 2, 10)
                np.testing.assert_allclose(got[:, 0], want, rtol=1e-4)
                np.testing.assert_allclose(got[:, 1], want, rtol=0.05)

    def sizes(self):
        """Of the code, data and zeroed data in the image."""
        return self.execute("size", "firmware.elf").stdout.splitlines()[1].split()[:3]


class MainLoop(InstalledTest):
    def test_the_example_as_its_readme_builds_it(self):
        shutil.copytree(self.prefix / "share/doc/ampc/examples", self.folder / "my examples")
        folder = self.folder / "my examples/main_loop"
        commands = (folder / "README.md").read_text().split("```")[1].removeprefix("sh")
        printed = self.execute("sh", "-ec", commands, cwd=folder, input="").stdout
        self.assert_reads_digits(printed)
        self.assertRegex(printed, r"\(nn.conv2d\): [1-9]\d+ ticks")
        waited = int(re.search(r"at most (\d+) ticks", printed)[1])
        self.assertLess(BOARDS["m7"].instructions(waited), 5 * 5000)

        weights = folder / "build/reader.weights"
        weights.write_bytes(weights.read_bytes()[:-100])
        emulator = commands[commands.index("qemu") :]
        self.assertIn("not fit to run", self.execute("sh", "-ec", emulator, cwd=folder, input="", status=1).stdout)
