"""Small models for the driver's tests."""

from command import ROOT

DIGITS_FOLDER = ROOT / "examples/digits"
DIGITS = [DIGITS_FOLDER / "digits.ir", "--weights", DIGITS_FOLDER / "digits.safetensors"]
SAMPLES = DIGITS_FOLDER / "samples.safetensors"

DOUBLE = "def @main(%x: Tensor[(1, 4), float32]) {\n  add(%x, %x)\n}\n"

DENSE = """def @main(%x: Tensor[(1, 4), float32], %w: Tensor[(3, 4), float32]) {
  %0 = nn.dense(%x, %w, units=3);
  %1 = nn.softmax(%0);
  (%0, %1)
}
"""


def sum_of(names):
    """A model that adds up inputs with these names."""
    parameters = ", ".join(f"%{name}: Tensor[(2), float32]" for name in names)
    return f"def @main({parameters}) {{ {' + '.join(f'%{name}' for name in names)} }}"
