"""Networks with trained weights from Hugging Face."""

import tempfile
from pathlib import Path

import timm
import torch
import transformers
from safetensors.torch import load_file
from torch import nn

from models.downloads import hugging_face_file
from models.networks.resnet import trained_weights

_DINOV2 = {
    "config.json": "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
    "model.safetensors": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
}
_WHISPER = {
    "config.json": "ffdccec4f3211f4c63310f2b7098f309fe70f3952cedc5e4d11e43f5b2379b98",
    "model.safetensors": "7ebd0e69e78190ffe1438491fa05cc1f5c1aa3a4c4db3bc1723adbb551ea2395",
}


def resnet18() -> nn.Module:
    network = timm.create_model("resnet18")
    network.load_state_dict(load_file(trained_weights()))
    return network


def dinov2() -> nn.Module:
    return _LastHiddenState(_transformer("facebook/dinov2-small", _DINOV2))


def whisper_encoder() -> nn.Module:
    return _LastHiddenState(_transformer("openai/whisper-tiny", _WHISPER).encoder)


def _transformer(repository: str, digests: dict[str, str]) -> nn.Module:
    with tempfile.TemporaryDirectory() as scratch:
        for name, digest in digests.items():
            Path(scratch, name).symlink_to(hugging_face_file(repository, name, digest))
        return transformers.AutoModel.from_pretrained(scratch)


class _LastHiddenState(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x).last_hidden_state
