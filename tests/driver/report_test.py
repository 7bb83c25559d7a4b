"""The report: its JSON against the other outputs, and its page in a browser."""

import html.parser
import json
import re

from command import CommandTest
from models import DENSE, DIGITS, SAMPLES

MARKUP = "</script><img src=x onerror=\"document.title='owned'\"><!--"


class Page(html.parser.HTMLParser):
    """The elements and the visible text of a page."""

    def __init__(self, text):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.cdata_elem is None:
            self.text += data + "\n"

    def classes(self, wanted):
        return [attributes["class"] for tag, attributes in self.elements if tag == wanted and "class" in attributes]


class Report(CommandTest):
    def facts(self, *words):
        self.ampc(*words, "-o", "net.o", "--report", "net.json")
        return json.loads(self.read("net.json"))

    def page(self, *words):
        self.ampc(*words, "-o", "net.o", "--report", "net.html")
        return Page(
            self.execute(
                "chromium",
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND",
                f"--user-data-dir={self.folder}/profile",
                "--dump-dom",
                (self.folder / "net.html").as_uri(),
            ).stdout
        )

    def test_totals_agree_with_the_header_and_their_parts(self):
        facts = self.facts(*DIGITS, "--cpu", "cortex-m4")
        macros = dict(re.findall(r"#define NET_(\w+)_BYTES (\d+)", self.read("net.h")))
        self.assertEqual(facts["workspace_bytes"], int(macros["WORKSPACE"]))
        self.assertEqual(facts["stack_bytes"], int(macros["STACK"]))
        self.assertEqual(facts["io_bytes"], 4 * (64 + 10))
        self.assertEqual(facts["macs"], sum(op["macs"] for op in facts["ops"]))
        self.assertAlmostEqual(sum(op["weight_bytes"] for op in facts["ops"]) / facts["weight_bytes"], 1, delta=0.02)
        self.assertTrue(all(b["offset"] + b["bytes"] <= facts["workspace_bytes"] for b in facts["buffers"]))

    def test_each_source_operator_has_a_row(self):
        self.write(
            "net.ir", DENSE.replace("nn.softmax(%0);", "nn.softmax(%0);\n  %2 = exp(1f);").replace("%1)", "%1, %2)")
        )
        operators = self.facts("net.ir", "--precision=bf16")["ops"]
        rows = [(op["id"], op["line"], op["op"], op["dtype"], op["folded"]) for op in operators]
        self.assertEqual(
            rows,
            [
                ("%0", 2, "nn.dense", "bfloat16", False),
                ("%1", 3, "nn.softmax", "float32", False),
                ("%2", 4, "exp", "float32", True),
            ],
        )

    def test_a_buffer_has_the_colour_of_its_own_type(self):
        self.write(
            "net.ir",
            """def @main(%x: Tensor[(8, 64), float32], %w: Tensor[(64, 64), float32], %v: Tensor[(64, 64), int8]) {
                nn.dense(cast(nn.dense(%x, %w), dtype="int8"), %v, out_dtype="int32") }""",
        )
        facts, page = self.facts("net.ir", "--precision=fp32"), self.page("net.ir", "--precision=fp32")
        [buffer] = [buffer for buffer in facts["buffers"] if buffer["bytes"] == 8 * 64]
        types = {op["id"]: op["dtype"] for op in facts["ops"]}
        self.assertEqual((types[buffer["id"]], buffer["dtype"]), ("float32", "int8"))
        self.assertIn("tiny", page.classes("rect"))

    def test_the_page_draws_the_facts_and_keeps_the_models_text_as_text(self):
        model = self.write("<b>.ir", f"// {MARKUP}\n".encode() + b"// \xff\n" + DIGITS[0].read_bytes())
        words = [model, *DIGITS[1:], "--input", SAMPLES, "--max-ram", "1M"]
        facts, page = self.facts(*words), self.page(*words)
        bars = sum(bool(op["weight_bytes"]) + (op["error_share"] > 0) for op in facts["ops"])
        self.assertEqual(len(page.classes("rect")), len(facts["buffers"]) + bars)
        self.assertEqual(len(page.classes("circle")), len(facts["alternatives"]) + 1)
        self.assertEqual(page.classes("tr"), ["wide" if op["dtype"] == "float32" else "narrow" for op in facts["ops"]])
        for text in MARKUP, "<b>.ir - ampc report", "of 1 MiB", "over 200 samples", facts["ops"][0]["reason"]:
            self.assertIn(text, page.text)
        self.assertFalse([tag for tag, attributes in page.elements if tag == "b" or {"src", "href"} & set(attributes)])
