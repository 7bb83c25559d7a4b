"""Torchvision's networks by name, with seeded weights, and their ONNX files."""

import functools
import warnings
from pathlib import Path

import torch
import torchvision

DEFAULT_NAMES = ["resnet18", "resnet50", "vgg16", "densenet121", "inception_v3", "mobilenet_v2", "vit_b_16"]
ARGUMENTS = {"inception_v3": {"aux_logits": False, "init_weights": False}}
SIDES = {"inception_v3": 299}


def is_known(name: str) -> bool:
    return name in torchvision.models.list_models(torchvision.models)


def images(name: str, batch: int) -> torch.Tensor:
    side = SIDES.get(name, 224)
    return torch.randn(batch, 3, side, side)


@functools.lru_cache(maxsize=1)
def build(name: str) -> torch.nn.Module:
    """As torchvision initialises them, some networks give all zeros and others sink into slow subnormals."""
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, **ARGUMENTS.get(name, {}))
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1  # so that one pass sets the statistics
        network.train()(images(name, 2))
    return network.eval()


def export(name: str, batch: int, path: Path) -> None:
    torch.backends.mha.set_fastpath_enabled(False)  # the fused operator has no ONNX form
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(build(name), (images(name, batch),), path, dynamo=False, opset_version=17)
    torch.backends.mha.set_fastpath_enabled(True)
