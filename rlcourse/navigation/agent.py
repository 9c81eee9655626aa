"""The navigation network of Zhu et al. (2017): layers that all scenes share, and a head for each.

No weight belongs to a target. The target is an input, so one network can learn many.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor, nn
from torch.distributions import Categorical

from rlcourse._system.errors import UsageError
from rlcourse.core.agent import Agent
from rlcourse.navigation.encoder import FEATURES, PictureEncoder
from rlcourse.navigation.settings import HISTORY


def unpack(obs: Tensor, features: int) -> tuple[Tensor, Tensor, Tensor]:
    """Flat obs [..., obs_dim] -> history [..., 4, F], goal [..., F] and scene number [...].

    With `pixels`, a frame of F numbers is a flat picture.
    """
    goal, history, scene = obs.tensor_split([features, (1 + HISTORY) * features], dim=-1)
    return history.unflatten(-1, (HISTORY, features)), goal, scene.argmax(dim=-1)


class Siamese(nn.Module):
    """One layer embeds both the view and the goal, so that like pictures get like codes."""

    def __init__(self, features: int, embedding: int, fusion: int) -> None:
        super().__init__()
        self.embed = nn.Linear(HISTORY * features, embedding)
        self.fuse = nn.Linear(2 * embedding, fusion)

    def forward(self, history: Tensor, goal: Tensor) -> Tensor:
        """history [..., 4, F], goal [..., F] -> [..., fusion]."""
        waiting = goal.unsqueeze(-2).expand_as(history)  # the history of one who stands there
        both = torch.stack([history, waiting], dim=-3).flatten(-2)
        return self.fuse(self.embed(both).relu().flatten(-2)).relu()


class PixelSiamese(Siamese):
    """The same on pictures. One encoder makes the features of both the views and the goal."""

    def __init__(self, picture: tuple[int, ...], embedding: int, fusion: int) -> None:
        super().__init__(FEATURES, embedding, fusion)
        self.encoder = PictureEncoder(picture)

    def forward(self, history: Tensor, goal: Tensor) -> Tensor:
        """Flat pictures, history [..., 4, H * W * 3] and goal [..., H * W * 3] -> [..., fusion]."""
        features = self.encoder(torch.cat([history, goal.unsqueeze(-2)], dim=-2))
        return super().forward(features[..., :HISTORY, :], features[..., HISTORY, :])


class Head(nn.Module):
    """What one scene learns for itself."""

    def __init__(self, fusion: int, width: int, value_head: bool) -> None:
        super().__init__()
        self.layer, self.policy = nn.Linear(fusion, width), nn.Linear(width, 4)
        self.value = nn.Linear(width, 1) if value_head else None

    def forward(self, fused: Tensor, value: bool) -> Tensor:
        """fused [B, fusion] -> the logits [B, 4], or the value [B, 1]."""
        output = self.value if value else self.policy
        if output is None:
            raise UsageError("This agent only imitates, and has no critic to give a value.")
        return output(self.layer(fused).relu())


class NavAgent(Agent):
    """`actor` and `critic` answer as an `ActorCritic`'s do. With no value head, it is SmashNet.

    Attributes:
        picture: [H, W, 3] if the observations hold pictures, and None if they hold features.
        mixes_scenes: Set by a learner whose every batch draws on all the scenes.
    """

    KIND = "navigation"

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        hidden: tuple[int, ...] = (128, 128, 128),
        normalize_obs: bool = False,
        value_scale: float = 1.0,
        value_head: bool = True,
    ) -> None:
        options: dict[str, Any] = {
            "hidden": hidden,
            "value_scale": value_scale,
            "value_head": value_head,
        }
        super().__init__(observation_space, action_space, normalize_obs, **options)
        assert isinstance(observation_space, spaces.Dict)
        self.features, scenes = (spaces.flatdim(observation_space[k]) for k in ("goal", "scene"))
        frame = observation_space["goal"].shape or ()
        self.picture = frame if len(frame) == 3 else None
        self.trunk = (
            PixelSiamese(self.picture, *hidden[:2])
            if self.picture
            else Siamese(self.features, *hidden[:2])
        )
        self.heads = nn.ModuleList(Head(hidden[1], hidden[2], value_head) for _ in range(scenes))
        self.value_scale, self.mixes_scenes = value_scale, False

    def prepare(self, obs: np.ndarray, *, learn: bool = False) -> Tensor:
        """Pictures reach the device as bytes, a quarter of the size of floats."""
        if self.picture:
            return torch.tensor(obs, dtype=torch.uint8, device=self.device)
        return super().prepare(obs, learn=learn)

    def forward(self, obs: Tensor, value: bool = False) -> Tensor:
        """obs [..., obs_dim] -> logits [..., 4], or the value [..., 1].

        The head of a scene that is not in the batch is not called, so its `.grad` stays None.
        But to ask a GPU which scenes are there is to wait for it, so with `mixes_scenes` every
        head answers there, and each row takes its own scene's answer.
        """
        history, goal, scene = unpack(obs.reshape(-1, self.obs_dim), self.features)
        fused = self.trunk(history, goal)
        if len(self.heads) == 1:
            out = self.heads[0](fused, value)
        elif (self.mixes_scenes and not obs.is_cpu) or torch.compiler.is_exporting():
            answers = torch.stack([head(fused, value) for head in self.heads])  # [scenes, B, ...]
            out = answers[scene, torch.arange(scene.shape[0], device=obs.device)]
        elif len(present := scene.unique().tolist()) == 1:
            out = self.heads[present[0]](fused, value)
        else:
            out = fused.new_zeros(len(fused), 1 if value else 4)
            for k in present:
                rows = (scene == k).nonzero().squeeze(1)
                out = out.index_copy(0, rows, self.heads[k](fused.index_select(0, rows), value))
        return out.reshape(*obs.shape[:-1], out.shape[-1])

    def actor(self, obs: Tensor) -> Categorical:
        """obs [..., obs_dim] -> the policy."""
        return Categorical(logits=self(obs), validate_args=False)

    def critic(self, obs: Tensor) -> Tensor:
        """obs [..., obs_dim] -> value [...]."""
        return self(obs, value=True).squeeze(-1) * self.value_scale

    def greedy(self, obs: Tensor) -> Tensor:
        return self(obs).argmax(dim=-1)

    def sample(self, obs: Tensor) -> Tensor:
        return self.actor(obs).sample()

    def value(self, obs: Tensor) -> Tensor:
        return self.critic(obs)
