"""libampc.so, as a program that links it finds it."""

import re

from command import AMPC, ROOT, STRICT, CommandTest
from models import DIGITS

IN_TURKISH = r"""
#include <ampc.h>
#include <locale.h>
#include <stdio.h>
int main(void) {
    static const char model[] = "def @main(%id: Tensor[(2), float32]) { nn.leaky_relu(%id, alpha=0.125f) }";
    if (!setlocale(LC_ALL, "tr_TR.UTF-8")) return 1;
    Ampc *ampc = ampc_create();
    ampc_load_memory(ampc, "mini.ir", model, sizeof model - 1);
    if (ampc_set_option(ampc, "max-ram", "1.5KIB") || ampc_compile(ampc)) return 2;
    puts(ampc_result(ampc, AMPC_HEADER, NULL));
    size_t size;
    if (ampc_set_option(ampc, "emit", "ir") || ampc_compile(ampc)) return 3;
    const char *text = ampc_result(ampc, AMPC_OUTPUT, &size);
    printf("%.*s %.1f", (int)size, text, 0.5);
}
"""


class SharedLibrary(CommandTest):
    def link(self, source):
        self.execute(
            "cc", *STRICT, f"-I{ROOT}/driver", source, f"-L{AMPC.parent}", f"-Wl,-rpath,{AMPC.parent}", "-lampc"
        )

    def test_it_exports_its_header_and_no_more(self):
        declared = re.findall(r"^AMPC_API .*?(ampc_\w+)\(", (ROOT / "driver/ampc.h").read_text(), re.MULTILINE)
        exported = self.execute("nm", "-Dj", "--defined-only", AMPC.parent / "libampc.so").stdout.split()
        self.assertCountEqual(exported, declared)

    def test_it_can_neither_print_nor_exit(self):
        needed = re.findall(r"^\w+", self.execute("nm", "-Dju", AMPC.parent / "libampc.so").stdout, re.MULTILINE)
        self.assertIn("calloc", needed)
        self.assertEqual({"exit", "_exit", "stdout", "stderr", "printf", "puts", "perror"} & set(needed), set())

    def test_the_example(self):
        self.link(ROOT / "examples/library/least_ram.c")
        self.assertRegex(self.execute("./a.out", DIGITS[0], DIGITS[2]).stdout, r"^digits: .*cortex-m4.* RAM \d+ bytes")

    def test_the_programs_locale_is_ignored_and_kept(self):
        self.execute("localedef", "-i", "tr_TR", "-f", "UTF-8", "./tr_TR.UTF-8")
        self.link(self.write("main.c", IN_TURKISH))
        printed = self.execute("./a.out", env={"LOCPATH": str(self.folder)}).stdout
        self.assertRegex(printed, r"(?s)MINI_ID_BYTES.*alpha=0\.125.* 0,5$")
