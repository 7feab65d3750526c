"""Two LSTM layers that give each step of a sequence a score for each tag."""

import torch
from torch import nn

FEATURES = 64


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(FEATURES, 256, num_layers=2, batch_first=True)
        self.last = nn.Linear(256, 32)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.last(self.lstm(x)[0])
