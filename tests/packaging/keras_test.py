"""The manual's two ways out of Keras, in its own words, and ampc's results against those of Keras.

TensorFlow is installed in build/keras, and kept for the next time.
"""

import sys

import manual
import numpy as np
from command import AMPC, CommandTest

ENVIRONMENT = AMPC.parent / "keras"
PACKAGES = ["tensorflow-cpu", "keras>=3", "tf2onnx"]

# Makes each model in a folder of its own, with samples and their results, and runs the blocks that it is given there.
EXPORT = """
import contextlib, pathlib, sys
import keras, numpy as np, tensorflow as tf
from keras import layers

def attend(x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    return layers.Dense(16, activation="gelu")(x)

def spectrogram():
    return layers.Lambda(lambda sound: tf.abs(tf.signal.stft(sound, 60, 32, 64)))

keras.utils.set_random_seed(0)
random = np.random.default_rng(0)
tokens = random.integers(1, 50, (4, 12), np.int32) * (np.arange(12, dtype=np.int32) < [[12], [9], [5], [1]])
MODELS = {
    "pictures": (np.float32(random.uniform(0, 255, (4, 16, 16, 3))), None, [
        layers.Rescaling(1 / 255), layers.Conv2D(8, 3, 2, "same"), layers.BatchNormalization(), layers.ReLU(6.0),
        layers.SeparableConv2D(8, 3, activation="hard_swish"), layers.Conv2DTranspose(4, 3, 2), layers.MaxPooling2D(),
        layers.Flatten(), layers.Dropout(0.5), layers.Dense(5, activation="softmax")]),
    "recurrent": (tokens, 1, [
        layers.Embedding(50, 8, mask_zero=True), layers.Bidirectional(layers.LSTM(8, return_sequences=True)),
        layers.GRU(8), layers.Dense(3)]),
    "attention": (tokens, None, [layers.Embedding(50, 16), attend, layers.GlobalAveragePooling1D()]),
    "sound": (np.float32(random.normal(size=(4, 512))), None, [spectrogram(), layers.Conv1D(4, 3)]),
}
for name, (samples, batch, steps) in MODELS.items():
    x = start = keras.Input(samples.shape[1:], batch_size=batch, dtype=samples.dtype.name)
    for step in steps:
        x = step(x)
    model = keras.Model(start, x)
    pathlib.Path(name).mkdir()
    with contextlib.chdir(name):
        np.save("samples.npy", samples)
        np.save("wanted.npy", np.concatenate([model(sample[None]) for sample in samples]))
        for block in sys.argv[1:]:
            exec(block, {"model": model})
"""


class Keras(CommandTest):
    def test_the_blocks_of_the_manual(self):
        self.execute(sys.executable, "-m", "venv", ENVIRONMENT)
        self.execute(ENVIRONMENT / "bin/pip", "install", *PACKAGES, timeout=3000)
        blocks = [block for block in manual.snippets("docs/importing.md", "python") if "torch" not in block]
        self.execute(ENVIRONMENT / "bin/python", "-I", "-c", EXPORT, *blocks)

        self.assert_refused(["sound/model.onnx", "-o", "net.o"], "try converting the model to TensorFlow Lite")
        models = sorted(set(self.folder.glob("*/model.*")) - {self.folder / "sound/model.onnx"})
        self.assertEqual(len(models), 7)
        for model in models:
            with self.subTest(str(model.relative_to(self.folder))):
                self.ampc(model, "-o", "net.o")
                self.ampc("run", model, "--input", model.parent / "samples.npy", "-o", "got.npy")
                got, wanted = np.load(self.folder / "got.npy"), np.load(model.parent / "wanted.npy")
                self.assertEqual(got.shape, wanted.shape)
                self.assertLess(np.linalg.norm(got - wanted), 1e-3 * np.linalg.norm(wanted))
