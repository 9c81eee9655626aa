"""A task that needs memory."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


class CartPoleNoVelocity(CartPoleEnv):
    """It shows where the cart and the pole are, and not how they move."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        whole: Any = self.observation_space
        self.observation_space = gym.spaces.Box(whole.low[::2], whole.high[::2])

    def reset(self, **options: Any) -> tuple[np.ndarray, dict[str, Any]]:
        obs, info = super().reset(**options)
        return obs[::2], info

    def step(self, action: Any) -> Any:
        obs, *rest = super().step(action)
        return obs[::2], *rest
