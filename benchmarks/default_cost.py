#!/usr/bin/env python3
"""What --precision auto costs beside plain bf16, on three pretrained networks, and how long `ampc tune` takes.
Fails if a target is missed.

    benchmarks/default_cost.py models       # which is where the networks are fetched to

Times are of the processor, and the least of several turns.
"""

import argparse
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import pretrained
import realistic
import transformers
from linked import Linked, processor_seconds, relative_error
from timing import least_seconds

HERE = Path(__file__).resolve().parent
LEAST_SPEED, MOST_WEIGHTS, MOST_BUILD, MOST_ERROR, MOST_TUNE_SECONDS = 0.85, 1.2, 3, 0.02, 20
BUILDS, TURNS = 3, 8
Sample = list[np.ndarray]


def pictures(mean: list[float], deviation: list[float]) -> list[Sample]:
    return [[np.float32((picture - mean) / deviation).transpose(2, 0, 1)] for picture in realistic.photographs(224)]


def sentences() -> list[Sample]:
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    encoded = tokenizer(realistic.SENTENCES, padding="max_length", max_length=pretrained.SENTENCE_LENGTH)
    return [list(map(np.array, each)) for each in
            zip(encoded["input_ids"], encoded["attention_mask"], encoded["token_type_ids"], strict=True)]


def error_of(build: Linked, reference: Linked, samples: list[Sample]) -> float:
    return relative_error(*(np.stack([each(*sample)[0] for sample in samples]) for each in (build, reference)))


def measure(name: str, words: list[str], samples: list[Sample]) -> bool:
    builds: dict[str, Linked] = {}
    build_seconds: dict[str, list[float]] = {"bf16": [], "auto": []}
    for _ in range(BUILDS):
        for precision, times in build_seconds.items():
            builds[precision] = Linked([*words, "--precision", precision])
            times.append(builds[precision].build_seconds)
    plain, auto, reference = builds["bf16"], builds["auto"], Linked([*words, "--precision=fp32"])
    plain_call, auto_call = least_seconds(TURNS, lambda: plain(*samples[0]), lambda: auto(*samples[0]))
    weights = auto.report["weight_bytes"] / plain.report["weight_bytes"]
    plain_build, auto_build = (min(times) for times in build_seconds.values())
    error = error_of(auto, reference, samples)
    passes = (plain_call / auto_call >= LEAST_SPEED and weights <= MOST_WEIGHTS and error <= MOST_ERROR
              and auto_build <= MOST_BUILD * plain_build)
    print(f"{name:<10}{1e3 * plain_call:>9.1f}{1e3 * auto_call:>9.1f}{plain_call / auto_call:>7.2f}"
          f"{auto.report['weight_bytes'] / 1e6:>9.1f}{weights:>7.2f}{plain_build:>8.1f}{auto_build:>8.1f}"
          f"{auto_build / plain_build:>7.2f}{error_of(plain, reference, samples):>10.1e}{error:>10.1e}",
          "" if passes else "FAILS", flush=True)
    return bool(passes)


def measure_tune(words: list[str], samples: list[Sample]) -> bool:
    slowest = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch) / "samples.npy", np.stack([sample[0] for sample in samples]))
        for flags in "--max-error 0.01", "--max-error 0.0005", "--max-error 0.005 --precision bf16":
            seconds = processor_seconds([words[0], "tune", *words[1:], "--input=samples.npy", "-o", "policy.json",
                                         *flags.split()], Path(scratch))
            print(f"tune resnet50 {flags}: {seconds:.1f} s", flush=True)
            slowest = max(slowest, seconds)
    return slowest <= MOST_TUNE_SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--ampc", type=Path, default=HERE.parent / "build/ampc")
    parser.add_argument("--flags", default="", help="more options for ampc")
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    folder, ampc = options.folder.resolve(), [str(options.ampc.resolve()), *shlex.split(options.flags)]
    resnet = [*ampc, *pretrained.resnet50(folder)]
    photographs = pictures([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    print(f"{'':<10}{'call, ms':^25}{'weights':^16}{'build, s':^23}{'error':^20}\n"
          f"{'':<10}{'bf16':>9}{'auto':>9}{'speed':>7}{'MB':>9}{'ratio':>7}{'bf16':>8}{'auto':>8}{'ratio':>7}"
          f"{'bf16':>10}{'auto':>10}")
    passed = [measure("resnet50", resnet, photographs),
              measure("ViT-B/16", [*ampc, *pretrained.vit(folder)], pictures([0.5] * 3, [0.5] * 3)),
              measure("MiniLM", [*ampc, *pretrained.minilm(folder)], sentences()),
              measure_tune(resnet, photographs)]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
