"""The checks of published.py for models that their publishers quantized."""

from collections.abc import Callable, Iterator

import numpy as np
import onnxruntime
import realistic
import transformers
from published_bench import Bench, Results
from timing import least_seconds

LENGTH, TURNS = 128, 20


def minilm_quantized(bench: Bench) -> Iterator[Results]:
    """It quantizes its activations as it runs. The sentences' embeddings, which are what users take, are compared."""
    repository = "Xenova/all-MiniLM-L6-v2"
    path = bench.download(repository, "onnx/model_quantized.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [port.name for port in session.get_inputs()]
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoded = tokenizer(realistic.SENTENCES, padding="max_length", max_length=LENGTH, return_tensors="np")
    feeds = [{name: encoded[name][row : row + 1] for name in names} for row in range(len(realistic.SENTENCES))]
    build = bench.build(path, f"--shape=input_ids=1,{LENGTH}")

    def embeddings(run: Callable[[dict[str, np.ndarray]], list[np.ndarray]]) -> list[np.ndarray]:
        return [np.stack([run(feed)[0][feed["attention_mask"] == 1].mean(0) for feed in feeds])]

    ours, theirs = least_seconds(TURNS, lambda: build(*feeds[0].values()), lambda: session.run(None, feeds[0]))
    print(f"{path.name}, {LENGTH} tokens on one core: {1e3 * ours:.1f} ms; ONNX Runtime {1e3 * theirs:.1f} ms")
    yield Results(path.name, build, embeddings(lambda feed: build(*feed.values())),
                  embeddings(lambda feed: list(session.run(None, feed))))


CHECKS = [minilm_quantized]
