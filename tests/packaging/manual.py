"""The commands of the README, of each page in docs/ and of the examples' READMEs, and which test runs each.

Commands are the `$ ` lines of any block, the lines of a block that is marked `sh` or not marked at all, and an
`ampc ... -o ...` or a benchmark with arguments in running text. manual_test runs every one that no table here gives to
another test, and fails on one that it cannot run. So no page can gain a command that no test runs.
"""

import re

from command import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
OTHER_LANGUAGES = {"c", "cmake", "json", "kconfig", "ld", "make", "meson", "python", "relay", "starlark", "text"}
BLOCK = re.compile(
    r"^ *```(\w*)\n(.*?)^ *```|(?<=\n\n)((?: {4}[^\n]*\n)+)|`(ampc [^`\n]* -o [^`\n]*|benchmarks/\w+\.py [^`\n]+)`",
    re.M | re.S,
)

# Each of these tests runs whatever matches `PAGE: COMMAND`, in the words that the page has.
CLAIMS = {
    "codegen/architecture_test": r"^docs/architecture.md: .*\$layer\b",
    "packaging/zephyr_test": r"\bbuild-zephyr\b",
    "packaging/bazel_test": r"\bbazel\b",
    "packaging/manual_slow_test": r"^examples/|^docs/\S+: (sudo meson|sudo ldconfig|benchmarks/\w+\.py"
    r"|pip install -r benchmarks/|.*pip install .*llama-cpp)",
}

# These very commands are run on other paths, or with less optimization.
RUN_ELSEWHERE = {
    "scripts/test": ".ci/run",
    "scripts/package": "tests/packaging/new_system_test.py",
    "scripts/wheel": "tests/packaging/new_system_test.py",
    "pip install dist/ampc-*.whl": "tests/packaging/new_system_test.py",
    "pip install git+file:///path/to/ampc": "tests/packaging/new_system_test.py",
    "sudo apt install ./build-package/ampc_*.deb": "tests/packaging/new_system_test.py",
}


def blocks(text):
    """The language and text of each."""
    for language, fenced, indented, inline in BLOCK.findall(text):
        yield language, fenced or indented or inline


def snippets(page, language):
    """A page's blocks in that language."""
    return [block for kind, block in blocks((ROOT / page).read_text()) if kind == language]


def commands(language, block):
    """Each command of a block, with the output shown for it."""
    lines = [line.strip() for line in re.sub(r"\\\n\s*", "", block).splitlines() if line.strip()]
    if any(line.startswith("$ ") for line in lines):
        shown = re.split(r"^\$ ", "\n".join(lines), flags=re.M)[1:]
        return [text.partition("\n")[::2] for text in shown]
    assert language in {"", "sh", *OTHER_LANGUAGES}, f"is a block marked '{language}' one of commands?"
    return [] if language in OTHER_LANGUAGES else [(line, "") for line in lines]


def runner_of(page, command):
    """The test or script that runs it, or None for manual_test."""
    parts = [part.strip() for part in command.partition(" #")[0].split("&&")]
    if all(part in RUN_ELSEWHERE for part in parts):
        return RUN_ELSEWHERE[parts[0]]
    return next((test for test, pattern in CLAIMS.items() if re.search(pattern, f"{page}: {command}")), None)


def commands_of(test):
    """For each page, those that the test has claimed."""
    claimed = {}
    for path in PAGES:
        page = str(path.relative_to(ROOT))
        for block in blocks(path.read_text()):
            for command, _ in commands(*block):
                if runner_of(page, command) == test:
                    claimed.setdefault(page, []).append(command)
    assert claimed, f"the manual has no command for {test}"
    return claimed


def script_of(test):
    return "\n".join(command for each in commands_of(test).values() for command in each)
