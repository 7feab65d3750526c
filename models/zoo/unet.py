"""A small U-Net, which gives each pixel a score for each of four classes."""

import torch
from torch import nn
from torch.nn import functional

from models.zoo.layers import convolution

_WIDTHS = (16, 32, 64, 128)


def _pair(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        convolution(inputs, outputs, 3, activation=nn.ReLU),
        convolution(outputs, outputs, 3, activation=nn.ReLU),
    )


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_pair, (3, *_WIDTHS), _WIDTHS))
        self.middle = _pair(_WIDTHS[-1], 2 * _WIDTHS[-1])
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * n, n, 2, 2) for n in reversed(_WIDTHS))
        self.up = nn.ModuleList(_pair(2 * n, n) for n in reversed(_WIDTHS))
        self.last = nn.Conv2d(_WIDTHS[0], 4, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down:
            skips.append(block(x))
            x = functional.max_pool2d(skips[-1], 2)
        x = self.middle(x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.last(x)
