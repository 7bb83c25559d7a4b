#!/usr/bin/env python3
"""Train the network of digits.ir, and write its weights and the held-out digits beside this script.

Needs torch, safetensors and scikit-learn. The data is scikit-learn's copy of "Optical Recognition of Handwritten
Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning Repository, 1998, CC BY 4.0).
"""

from collections import OrderedDict
from pathlib import Path

import torch
from safetensors.torch import save_file
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
HELD_OUT = 200
FULL_INK = 16
EPOCHS = 15
BATCH = 32


def build_network() -> nn.Module:
    """The layers of digits.ir, under the same names, without the softmax."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(1, 16, 3, padding=1, bias=False),
            norm=nn.BatchNorm2d(16),
            relu1=nn.ReLU(),
            conv2=nn.Conv2d(16, 32, 3, padding=1),
            relu2=nn.ReLU(),
            pool=nn.MaxPool2d(2),
            flatten=nn.Flatten(),
            dense=nn.Linear(32 * 4 * 4, 10),
        )
    )


def train(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
        schedule.step()
    network.eval()


def header_text(images: Tensor, labels: Tensor) -> str:
    rows = "".join(
        f"    {{{label}, {{{','.join(map(str, ink))}}}}},\n"
        for label, ink in zip(labels.tolist(), (images * FULL_INK).flatten(1).int().tolist(), strict=True)
    )
    return f"""\
/* held_out.h - digits that the network was not trained on. Written by train.py.
 * From "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI, 1998, CC BY 4.0). */
#ifndef HELD_OUT_H
#define HELD_OUT_H

enum {{ HELD_OUT_COUNT = {len(labels)}, SIDE = {images.shape[-1]}, FULL_INK = {FULL_INK} }};

typedef struct {{
    unsigned char label, ink[SIDE * SIDE];
}} Digit;

// clang-format off
static const Digit held_out[HELD_OUT_COUNT] = {{
{rows}}};
// clang-format on

#endif
"""


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images, dtype=torch.float32)[order, None] / FULL_INK
    labels = torch.tensor(digits.target)[order]

    network = build_network()
    train(network, images[HELD_OUT:], labels[HELD_OUT:])
    images, labels = images[:HELD_OUT], labels[:HELD_OUT]
    print(f"{int((network(images).argmax(1) == labels).sum())} of {HELD_OUT} held-out digits are right")

    weights = {name: tensor for name, tensor in network.state_dict().items() if tensor.is_floating_point()}
    save_file(weights, HERE / "digits.safetensors")
    save_file({"image": images, "labels": labels}, HERE / "samples.safetensors")
    (HERE / "held_out.h").write_text(header_text(images, labels))


if __name__ == "__main__":
    main()
