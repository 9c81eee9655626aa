"""A task that needs memory."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv


def cartpole_without_velocities(**options: Any) -> gym.Env:
    """It shows where the cart and the pole are, and not how they move."""
    env = CartPoleEnv(**options)
    assert isinstance(whole := env.observation_space, gym.spaces.Box)
    space = gym.spaces.Box(whole.low[::2], whole.high[::2], dtype=np.float32)
    return gym.wrappers.TransformObservation(env, lambda obs: obs[::2], space)
