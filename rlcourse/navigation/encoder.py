"""From pictures to features, learned: what the setting `pixels` puts in front of a navigator."""

import functools
import math
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

FEATURES = 64  # as many as a generated scene's fixed features


class PictureEncoder(nn.Module):
    """Two convolutions and a linear layer, for pictures of `shape` [H, W, 3]."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape = shape
        cells = math.prod(math.ceil(side // 4 / 2) for side in shape[:2])
        self.layers = nn.Sequential(
            nn.Conv2d(3, 16, kernel_size=4, stride=4),
            nn.Tanh(),
            nn.Conv2d(16, 32, kernel_size=3, stride=2, padding=1),
            nn.Tanh(),
            nn.Flatten(),
            nn.Linear(32 * cells, FEATURES),
            # The scale of the fixed features, so that the layers after it keep their settings.
            nn.LayerNorm(FEATURES, elementwise_affine=False),
        )
        # RMSProp and Adam move a weight by about the learning rate, whatever its size. Large
        # first weights make that a small change, so the features drift slowly under the policy.
        weighted = (x for x in self.layers if isinstance(x, nn.Conv2d | nn.Linear))
        for layer, gain in zip(weighted, (2, 3, 3), strict=True):
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(cast(Tensor, layer.bias))

    def forward(self, pictures: Tensor) -> Tensor:
        """Flat pictures [..., H * W * 3], from 0 to 255 -> features [..., FEATURES].

        A batch repeats itself: walkers share goals, and a view stays in the history for four
        steps. So each distinct picture is encoded once, and the gradients of its uses add up.
        """
        once, place = distinct(pictures.reshape(-1, pictures.shape[-1]).to(torch.uint8))
        # Colours from 0 to 255 come to lie around 0, with a spread of about 1.
        centred = once.unflatten(1, self.shape).permute(0, 3, 1, 2).float() / 64 - 2.5
        return self.layers(centred)[place].reshape(*pictures.shape[:-1], FEATURES)


def distinct(rows: Tensor) -> tuple[Tensor, Tensor]:
    """rows [B, D] uint8 -> the distinct ones [U, D], and each row's place [B] among them.

    Sorting whole pictures would cost more than encoding them, so this sorts a 64-bit hash of
    each. Two that differ share a hash with a chance below one in 10^12.
    """
    words = nn.functional.pad(rows, (0, -rows.shape[1] % 4)).view(torch.int32)
    hashes = words.long().mul_(_multipliers(words.shape[1]).to(rows.device)).sum(dim=1)
    found, place = hashes.unique(return_inverse=True)
    example = place.new_empty(len(found))
    example[place] = torch.arange(len(rows), device=rows.device)  # of equal rows, any will do
    return rows[example], place


@functools.cache
def _multipliers(count: int) -> Tensor:
    """[count] int64, from a generator of their own: training's random numbers stay as they are."""
    numbers = np.random.RandomState(0).randint(-(2**63), 2**63, count, dtype=np.int64)
    return torch.from_numpy(numbers)
