"""The command line: its forms, its refusals and what it prints."""

import json
import os
import pty
import re
import subprocess

import numpy as np
from command import AMPC, ROOT, CommandTest
from models import DENSE, DOUBLE

BAD_USAGE = [
    ("", "no model"),
    ("run", "no model"),
    ("net.ir", "-o"),
    ("net.ir -o", "needs a value"),
    ("net.ir -o net.o --cpu --narrow-io", "--cpu needs a value"),
    ("net.ir -o net.o --presicion fp16", "did you mean '--precision'"),
    ("net.ir -o net.o -precision fp16", "two dashes"),
    ("net.ir -o net.o --precision int4", "bf16|fp16|fp32"),
    ("net.ir -o net.o --narrow-io=no", "no value"),
    ("net.ir -o net.o --precision fp32 --weights-only", "16-bit"),
    ("net.ir -o net.o --precision fp32 --narrow-io", "16-bit"),
    ("net.ir -o net.o --threads 0", "from 1 to"),
    ("net.ir -o net.o --threads 2x", "from 1 to"),
    ("net.ir -o net.o --max-ram 0", "64K"),
    ("net.ir -o net.o --max-ram 64Q", "64K"),
    ("net.ir -o net.o --max-flash 1e30", "64K"),
    ("net.ir -o net.o --shape x", "x=1,3"),
    ("net.ir -o net.o --shape x=1,-4", "positive"),
    ("net.ir -o net.o --name my-net", "C identifier"),
    ("net.ir -o net.o --report net.txt", ".json or .html"),
    ("net.ir -o net.o --repeats 2", "option of bench"),
    ("net.ir -o net.h", "both"),
    ("net.ir -o net.o --depfile ./net.o", "both"),
    ("net.ir other.ir -o net.o", "one model"),
    ("net.ir net.o", "one model can be given, but 'net.o' follows"),
    ("net.ir -o net.o \u2014cpu cortex-m4", "'\u2014cpu' follows"),
    ("run net.ir other.ir -o y.npy", "one model"),
    ("bnech net.ir", "did you mean 'bench'"),
    ("run net.ir --input x.npy -o y.txt", ".npy"),
]

UNHEEDED = [
    ("--emit plan --weights-out w.bin", "write --weights-out"),
    ("--emit asm --header net.h", "writes a header"),
    ("--emit ir --max-ram 1", "--max-ram is not checked"),
    ("--emit amp --precision bf16 --max-flash 1", "--max-flash is not checked"),
    ("--emit ir --ram fast=1", "--ram is not checked"),
    ("--emit ir --input x.npy --max-error 0.1", "--max-error is not checked"),
    ("--emit plan --precision bf16 --input x.npy", "only for --max-error or --report"),
    ("-o net.so", "'net.so' will be an object file"),
    ("--emit plan --input x.npy --max-ram 1M", None),
    ("--emit amp --precision bf16 --input x.npy --max-error 0.1", None),
    ("--emit ir --precision bf16 --input x.npy --max-flash 1M --report /dev/null", None),
]


class Usage(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("net.ir", DOUBLE)

    def test_bad_usage_is_explained_and_writes_nothing(self):
        for words, phrase in BAD_USAGE:
            with self.subTest(words):
                self.assert_refused(words.split(), phrase, status=2)
                self.assertEqual(os.listdir(self.folder), ["net.ir"])

    def test_an_option_that_is_not_acted_on_gets_a_warning(self):
        np.save(self.folder / "x.npy", np.ones((1, 4)))
        for words, phrase in UNHEEDED:
            with self.subTest(words):
                printed = self.ampc("net.ir", *words.split()).stderr
                self.assertRegex(printed, rf"\Aampc: warning: .*{phrase}.*\n\Z" if phrase else r"\A\Z")
        self.assertFalse((self.folder / "w.bin").exists())

    def test_version(self):
        self.assertIn("Usage:", self.ampc("help").stdout)
        self.assertRegex(self.ampc("--version").stdout, r"^ampc \d+\.\d+\.\d+\n$")

    def test_the_manual_has_every_command_and_option(self):
        usage = self.ampc("--help").stdout
        manual = (ROOT / "docs/commands.md").read_text()
        for pattern in (r"--[a-z][a-z-]+(?=[ `])", r"^ +ampc ([a-z]+) MODEL"):
            self.assertEqual(*(set(re.findall(pattern, text, re.MULTILINE)) - {"--flag"} for text in (usage, manual)))

    def test_options_come_in_any_order_and_the_last_wins(self):
        self.write("dense.ir", DENSE)
        printed = self.ampc("--precision", "bf16", "--emit=amp", "dense.ir", "--precision=fp16", "-o-").stdout
        self.assertIn(", float16]", printed)
        self.assertNotIn("bfloat16", printed)

    def test_a_flag_beats_the_policy(self):
        self.write("policy.json", '{"version": 1, "precision": "fp16"}')
        for flags, want in ([], "fp16"), (["--precision", "bf16"], "bf16"):
            report = self.ampc("net.ir", "-o", "net.o", "--policy", "policy.json", "--report", "-", *flags).stdout
            self.assertEqual(json.loads(report)["precision"], want)

    def test_sizes(self):
        for size, want in ("65536", 65536), ("64K", 65536), ("64kB", 65536), ("1.5MiB", 3 << 19), ("0x8000", 32768):
            report = self.ampc("net.ir", "-o", "net.o", "--max-ram", size, "--report", "-").stdout
            self.assertEqual(json.loads(report)["budgets"], {"ram_bytes": want})

    def test_standard_input_and_odd_file_names(self):
        self.assertIn("add(", self.ampc("-", "--emit", "ir", input=DOUBLE).stdout)
        self.assertIn("<stdin>:1:", self.ampc("-", "--emit", "ir", input="def (", status=1).stderr)
        self.write("-net", DOUBLE)
        self.assertIn("add(", self.ampc("--emit", "ir", "--", "-net").stdout)
        self.assert_refused(["missing.ir", "-o", "net.o"], "missing.ir", "No such file")

    def test_the_summary_is_for_terminals_only(self):
        quiet = self.ampc("net.ir", "-o", "net.o")
        self.assertEqual(quiet.stdout + quiet.stderr, "")
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)
        subprocess.run([AMPC, "net.ir", "-o", "net.o", "--cpu=cortex-m4"], cwd=self.folder, stderr=terminal, check=True)
        summary = os.read(master, 999).decode()
        self.assertRegex(summary, r"^net: .*cortex-m4.*auto, nothing rounded, RAM \d+ .*flash \d+ [^\n]*\n$")
