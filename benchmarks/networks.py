"""The networks that the host benchmark knows by name, and their ONNX files.

They are torchvision's, with seeded weights, and the trained sentence encoder all-MiniLM-L6-v2 as `minilm`.
"""

import functools
import warnings
from pathlib import Path

import torch
import torchvision

DEFAULT_NAMES = ["resnet18", "resnet50", "vgg16", "densenet121", "inception_v3", "mobilenet_v2", "vit_b_16",
                 "resnext50_32x4d", "efficientnet_b0", "convnext_tiny", "minilm"]
ARGUMENTS = {"inception_v3": {"aux_logits": False, "init_weights": False}}
SIDES = {"inception_v3": 299}
SENTENCE_LENGTH = 128


class MiniLm(torch.nn.Module):
    """It takes tokens and their mask, and gives a vector for each token."""

    def __init__(self) -> None:
        import transformers  # noqa: PLC0415 - it takes seconds to load

        super().__init__()
        self.network = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")

    def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        vectors: torch.Tensor = self.network(tokens, mask).last_hidden_state
        return vectors


def is_known(name: str) -> bool:
    return name == "minilm" or name in torchvision.models.list_models(torchvision.models)


def example_inputs(name: str, batch: int) -> tuple[torch.Tensor, ...]:
    if name == "minilm":
        tokens = torch.ones(batch, SENTENCE_LENGTH, dtype=torch.int64)
        return tokens, tokens.tril(SENTENCE_LENGTH // 2)  # a mask of all ones would be left out of the export
    side = SIDES.get(name, 224)
    return (torch.randn(batch, 3, side, side),)


@functools.lru_cache(maxsize=1)
def build(name: str) -> torch.nn.Module:
    """As torchvision initialises them, some networks give all zeros and others sink into slow subnormals."""
    if name == "minilm":
        return MiniLm().eval()
    torch.manual_seed(0)
    network = torchvision.models.get_model(name, **ARGUMENTS.get(name, {}))
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(std=0.02)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1  # so that one pass sets the statistics
        network.train()(*example_inputs(name, 2))
    return network.eval()


def export(name: str, batch: int, path: Path) -> None:
    torch.backends.mha.set_fastpath_enabled(False)  # the fused operator has no ONNX form
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(build(name), example_inputs(name, batch), path, dynamo=False, opset_version=17)
    torch.backends.mha.set_fastpath_enabled(True)
