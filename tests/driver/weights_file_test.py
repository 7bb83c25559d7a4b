"""Weights in a section or a file of their own, and the self-test: what they accept, and that they can fail."""

import struct
import zlib

import numpy as np
from codegen.network import Network
from command import STRICT
from models import DIGITS, DOUBLE, SAMPLES
from rig import RigTest

MISALIGNED, WRONG_WEIGHTS, DAMAGED, WRONG_RESULT = 13, 14, 15, 16
IMAGE = [np.random.default_rng(0).random((1, 1, 8, 8))]

# Its state starts from weights, and its last layer has one output, whose bias is a single number.
DETECTOR = """
def @main(%x: Tensor[(1, 16), float32], %h: Tensor[(1, 16), float32], %w, %v, %b) {
  %0 = tanh(nn.dense(%x + %h, %w));
  (sigmoid(nn.bias_add(nn.dense(%0, %v), %b)), %0)
}"""

QUANTIZED = """
def @main(%x: Tensor[(1, 16), int8], %w, %b) {{
  %0 = nn.dense(qnn.dequantize(%x, 0.01f, -128), qnn.dequantize(%w, {weight_scale}f, 0));
  %1 = qnn.quantize(%0 + qnn.dequantize(%b, 0.01f * {weight_scale}f, 0), {scale}f, {zero},
               out_dtype="int8", rounding="tflite");
  qnn.quantize(nn.softmax(qnn.dequantize(%1, {scale}f, {zero})), {output_scale}f, -128,
               out_dtype="int8", rounding="tflite")
}}"""

# Each file ends at a page that faults. For each one that is named, it prints the verdict and the outputs of two calls.
LOADER = r"""
#define _DEFAULT_SOURCE
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include "net.h"
static _Alignas(NET_WORKSPACE_ALIGN) unsigned char workspace[NET_WORKSPACE_BYTES], state[NET_STATE_BYTES];
int main(int count, char **names) {
    static unsigned char contents[1 << 16];
    unsigned char *pages = mmap(0, 1 << 17, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    float x[16] = {1, -2, 3}, y;
    if (mprotect(pages + (1 << 16), 1 << 16, PROT_NONE)) return 1;
    for (int i = 1; i < count; i++) {
        size_t size = fread(contents, 1, sizeof contents, fopen(names[i], "rb"));
        unsigned char *file = pages + (1 << 16) - (size + 63) / 64 * 64;
        const struct net_weights *weights = NULL;
        int verdict = net_check_weights(memcpy(file, contents, size), size, &weights);
        printf("%d", verdict);
        if (verdict != NET_OK && weights) return 2;
        if (verdict == NET_OK) {
            if (net_check_weights(file + 4, size, &weights) != NET_MISALIGNED_WEIGHTS) return 3;
            if (net_check_weights(NULL, size, &weights) != NET_NULL_POINTER) return 4;
            if (net_reset(NULL, state) != NET_NULL_POINTER) return 4;
            if (net_self_test(&y, weights, state, workspace) != NET_OK) return 5;
            for (int call = 0; call < 2; call++) printf(" %.9g", net_run(x, &y, weights, state, workspace) ? -1 : y);
            memset(file, 0xFF, size); /* as flash is when it has been erased */
            if (net_run(x, &y, weights, state, workspace) != NET_WRONG_WEIGHTS) return 6;
        }
        printf("\n");
    }
    return 0;
}
"""


def flipped(contents, place):
    return contents[:place] + bytes([contents[place] ^ 1]) + contents[place + 1 :]


def sealed(contents):
    """With the checksum that the manual's format asks for."""
    return contents[:16] + struct.pack("<I", zlib.crc32(contents[20:])) + contents[20:]


class FileTest(RigTest):
    def train(self, seed):
        """Writes the detector's weights, and returns what two calls should give."""
        random = np.random.default_rng(seed)
        w, v, b = (np.float32(random.normal(size=shape) / 4) for shape in [(16, 16), (1, 16), (1,)])
        np.savez(self.folder / "weights.npz", w=w, v=v, b=b)
        x, h, results = np.float32([1, -2, 3] + [0] * 13), 0, []
        for _ in range(2):
            h = np.tanh(w @ (x + h))
            results.append(1 / (1 + np.exp(-(v @ h + b)[0])))
        return results

    def test_only_a_whole_file_for_the_same_code_is_accepted(self):
        flags = ["--weights=weights.npz", "--state=output1=h", "--precision=fp32", "--self-test"]
        self.write("net.ir", DETECTOR)
        self.write("other.ir", DETECTOR.replace("sigmoid", "tanh"))
        shipped = self.train(0)
        report = self.build("net.ir", *flags, "--weights-out=shipped.bin")
        self.ampc("other.ir", *flags, "--name=net", "-o", "other.o", "--weights-out=other.bin")
        retrained = self.train(1)
        self.ampc("net.ir", *flags, "-o", "version_2.o", "--weights-out=retrained.bin")

        whole = (self.folder / "shipped.bin").read_bytes()
        self.assertEqual(whole, sealed(whole))
        self.assertEqual(struct.unpack("<8sQ8xQ", whole[:32]), (b"ampcwts1", int(report["code_id"], 16), len(whole)))
        self.assertEqual(len(whole), (self.folder / "other.bin").stat().st_size)
        self.assertNotIn(whole[64:128], (self.folder / "net.o").read_bytes())
        bad = [
            (b"", DAMAGED),
            (whole[:64], DAMAGED),
            (whole[:-1], DAMAGED),
            (flipped(whole, 0), WRONG_WEIGHTS),
            (flipped(whole, 15), WRONG_WEIGHTS),
            *((flipped(whole, place), DAMAGED) for place in (16, 24, 64, len(whole) - 1)),
        ]
        names = [
            "shipped.bin",
            "retrained.bin",
            self.write("padded.bin", whole + b"\xff" * 100),
            "other.bin",
            *(self.write(f"{i}.bin", contents) for i, (contents, _) in enumerate(bad)),
        ]
        self.execute("cc", *STRICT, self.write("main.c", LOADER), "net.o", "-o", "main")
        lines = [list(map(float, line.split())) for line in self.execute("./main", *names).stdout.splitlines()]
        np.testing.assert_allclose(lines[:3], [[0, *shipped], [0, *retrained], [0, *shipped]], rtol=1e-5)
        self.assertEqual(lines[3:], [[WRONG_WEIGHTS], *([verdict] for _, verdict in bad)])

    def test_a_quantized_model_may_change_any_scale_that_the_caller_does_not_know(self):
        random, sample = np.random.default_rng(0), [np.arange(16) * 9 - 70]

        def build(*flags, **numbers):
            self.write("net.ir", QUANTIZED.format(**{"output_scale": 1 / 256, **numbers}))
            return self.build("net.ir", "--weights=weights.npz", *flags, board="m4").get("code_id")

        def train():
            np.savez(
                self.folder / "weights.npz",
                w=np.int8(random.integers(-127, 128, (5, 16))),
                b=np.int32(random.integers(-999, 999, 5)),
            )

        train()
        first = build("--weights-out=file.bin", weight_scale=0.004, scale=0.11, zero=7)
        shipped = {name: (self.folder / name).read_bytes() for name in ("net.o", "net.h")}
        train()
        numbers = {"weight_scale": 0.0027, "scale": 0.19, "zero": -30}
        build(**numbers)
        wanted = self.drive(sample)["whole_hash"]
        self.assertEqual(build("--weights-out=file.bin", **numbers), first)
        for name, contents in shipped.items():
            self.write(name, contents)
        self.assertEqual(self.drive(sample)["whole_hash"], wanted)
        self.assertNotEqual(build("--weights-out=file.bin", **numbers, output_scale=1 / 255), first)

    def test_a_section_of_the_users(self):
        self.build(*DIGITS, "--precision=fp32", "--weights-section=.qspi")
        self.assertRegex(self.execute("size", "-A", "net.o").stdout, rf"\n\.qspi +{self.built['weight_bytes']} ")
        self.assert_sound(self.drive(IMAGE))
        ours = ".text.net", ".rodata.net", "net_weights"
        for name in *ours, ".text", ".bss", ".symtab", ".note.x", ".ctors", ".stack_sizes", "__DATA,__net":
            self.assert_refused(
                [*DIGITS, "--precision=fp32", "-o", "net.o", f"--weights-section={name}"],
                f"cannot go in a section called '{name}'",
            )

    def test_bad_usage_loses_no_file(self):
        self.write("net.ir", DOUBLE)
        self.write("model.bin", b"\x80\x02 the user's")
        for flags, phrase, status in [
            ("--weights-out=model.bin", "will not be replaced", 1),
            ("--weights-out=net.o", "both", 2),
            ("--weights-out=a.bin --weights-section=a", "nothing to hold", 2),
            ("--weights-out=a.bin --offload=dnnl", "a copy", 2),
            ("--weights-section=a;b", ".qspi", 2),
            ("--weights-section=.", ".qspi", 2),
        ]:
            self.assert_refused(["net.ir", "-o", "net.o", *flags.split()], phrase, status=status)
        self.assertCountEqual([path.name for path in self.folder.iterdir()], ["net.ir", "model.bin"])


class SelfTest(RigTest):
    def test_it_passes_on_sound_boards(self):
        for board, flags in [
            ("m0", ["--precision=int8", "--narrow-io"]),
            ("m55", ["--precision=bf16"]),
            ("rv32", ["--precision=fp16", "--narrow-io", "--reproducible"]),
            (None, ["--weight-bits=4"]),
        ]:
            with self.subTest(board):
                self.build(*DIGITS, *flags, "--input", SAMPLES, "--self-test", board=board)
                self.assertEqual(self.drive(IMAGE)["self_test"], 0)

    def test_it_finds_any_flipped_weight_and_a_wrong_result(self):
        net = Network((1, 24))
        net.call(f"nn.dense(tanh(nn.dense(%x, {net.weight(24, 24)})), {net.weight(4, 24)})")
        self.build(*self.save(net), "--precision=fp32", "--self-test", "--input=x.npy", board="m7")
        code = (self.folder / "net.o").read_bytes()
        start = code.index(b"ampcwts1")
        image = code[start:]
        self.assertIn(net.sample().tobytes(), image)
        # With a checksum to match, a changed weight stands for any fault that only the outputs show.
        changed = image[:64] + struct.pack("<f", struct.unpack_from("<f", image, 64)[0] + 0.125) + image[68:]
        for contents, verdict in (image, 0), (flipped(image, 64), DAMAGED), (sealed(changed), WRONG_RESULT):
            self.write("net.o", code[:start] + contents)
            self.assertEqual(self.drive([net.sample()])["self_test"], verdict)

    def test_outputs_that_are_not_finite_or_lie_on_a_tie(self):
        self.write(
            "net.ir",
            """def @main(%x: Tensor[(4), float32], %i: Tensor[(2), int32]) {
                                  (log(%x), argmax(%x), %x < 0f, take(%x, %i, axis=0, mode="fast")) }""",
        )
        x = np.float32([0, -1, 0.3, 0.3])
        np.savez(self.folder / "good.npz", x=x, i=np.int32([3, 0]))
        np.savez(self.folder / "bad.npz", x=x, i=np.int32([4, 0]))
        model = ["net.ir", "--precision=fp32", "--self-test"]
        self.assertIn("says little about 'output1'", self.ampc(*model, "--input=good.npz", "--emit=plan").stderr)
        self.build(*model, "--input=good.npz")
        self.assert_sound(self.drive([x, [0, 1]]))
        self.assert_refused([*model, "--input=bad.npz", "-o", "net.o"], "a first sample that runs")

    def test_a_sample_that_would_leave_nothing_to_compare(self):
        self.write("net.ir", "def @main(%x: Tensor[(64), float32]) { (%x / sum(sqrt(%x)), %x + 1f) }")
        model = ["net.ir", "--precision=fp32", "--self-test", "-o", "net.o"]
        self.assertIn("'output0': on this sample, it holds no numbers", self.ampc(*model).stderr)
        self.assert_refused([*model, "--output=output0"], "a first sample that gives some numbers")
