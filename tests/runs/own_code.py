"""A user's envs, wrappers and networks, importable by name."""

import os
import signal
import time

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn


class Clockwork(gym.Env):
    """Two steps and no chance, so that a new episode is the one that would have come anyway."""

    observation_space = spaces.Box(-5, 5, (2,))

    def __init__(self, continuous=False):
        self.action_space = spaces.Box(-2, 2, (1,)) if continuous else spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.t, x = self.t + 1, float(np.sum(action))
        return np.float32([self.t, x]), -((x - 1) ** 2), self.t == 2, False, {}


class Echo(gym.Env):
    """Five steps. Each shows a cue, 0 or 1, and pays up to 1 for the action `answers[cue]`."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, space, answers):
        self.action_space, self.answers = space, np.array(answers, float)

    def look(self):
        self.cue = int(self.np_random.integers(2))
        return np.float32([self.cue])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look(), {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        reward, self.t = np.exp(-np.abs(action - self.answers[self.cue]).sum()), self.t + 1
        return self.look(), reward, self.t == 5, False, {}


class Doors(gym.Env):
    """Door k pays k. Two of four are open, so the best is mostly shut. At the end all are."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    action_space = spaces.Discrete(4)

    def __init__(self, style="info", render_mode=None):
        self.style, self.render_mode, box = style, render_mode, spaces.Box(0, 3, (1,))
        both = spaces.Dict(observation=box, action_mask=spaces.MultiBinary(4))
        self.observation_space = both if style == "observation" else box
        if style == "method":
            self.action_masks = lambda: self.mask.astype(bool).tolist()

    def look(self):
        self.mask = np.zeros(4, np.int8)
        self.mask[self.np_random.choice(3, 2, replace=False)] = self.t < 3
        obs = np.float32([self.t])
        if self.style == "observation":
            return {"observation": obs, "action_mask": self.mask}, {}
        return obs, {"action_mask": self.mask} if self.style == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.look()

    def step(self, action):
        assert self.mask[action], "that door is shut"
        best, self.t = action == self.mask.nonzero()[0].max(), self.t + 1
        obs, info = self.look()
        return obs, float(best), self.t == 3, False, info

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)


class Fails(gym.Wrapper):
    """From its step `after` on. `how` is "raise", "nan", "blow up" or a signal's name."""

    def __init__(self, env, how, after, unless=""):
        super().__init__(env)
        self.how, self.left, self.unless = how, after, unless

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        self.left -= 1
        if self.unless and os.path.exists(self.unless):  # noqa: PTH110
            return obs, reward, *rest
        if self.how == "SIGKILL" and self.left == 40:
            time.sleep(2.1)  # so that a save is due
        if self.left >= 0:
            return obs, reward, *rest
        if self.how == "raise":
            raise ConnectionError("the simulator is gone")
        if self.how.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, self.how))
        if self.how == "blow up":
            return obs + (1e9 if self.left > -4 else np.inf), reward, *rest
        return obs, np.nan, *rest


class Scaled(gym.RewardWrapper):
    def __init__(self, env, by=0.01):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return self.by * reward


class Twice(gym.Wrapper):
    """Repeats each action, and passes on no reward. It reaches into the env below it."""

    def step(self, action):
        assert self.env.t == 0
        self.env.step(action)
        obs, _, *rest = self.env.step(action)
        return obs, 0.0, *rest


class Noisy(nn.Module):
    """With all that is easy to get wrong: dropout, batch norm, and a buffer that is not saved."""

    def __init__(self, observation_space, width=8):
        super().__init__()
        inputs = spaces.flatdim(observation_space)
        self.register_buffer("scale", torch.full((inputs,), 2.0), persistent=False)
        self.layers = nn.Sequential(nn.Linear(inputs, width), nn.BatchNorm1d(width), nn.Dropout())

    def forward(self, obs):
        obs = torch.cat(list(obs.values()), dim=1) if isinstance(obs, dict) else obs
        return self.layers(obs * self.scale).tanh()


class Backbone(nn.Module):
    """A frozen layer, and an attention mask."""

    def __init__(self, observation_space, keeps=True):
        super().__init__()
        self.frozen = nn.Linear(spaces.flatdim(observation_space), 3).requires_grad_(False)
        self.register_buffer("mask", torch.tensor([0, 0, -torch.inf]))
        self.shift = 0 if keeps else torch.randn(3)

    def forward(self, obs):
        return (self.frozen(obs) + self.mask + self.shift).softmax(dim=1)


class Flat(nn.Module):
    def __init__(self, observation_space):
        super().__init__()

    def forward(self, obs):
        return obs.sum(dim=1)


gym.register("Clockwork-v0", Clockwork)
gym.register("Doors-v0", Doors)
