"""An episode's last observation may look just like one in mid-episode, as a game's screen can."""

import sys

import pytest

from rlcourse import doctor

SCRIPT = """
import random, gymnasium as gym, numpy as np, torch

class Blank(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, *rest = self.env.step(action)
        blank = terminated or self.np_random.random() < 0.05
        return np.ones_like(obs) if blank else obs, reward, terminated, *rest

env, replay = Blank(gym.make("CartPole-v1", max_episode_steps=40)), []
q = torch.nn.Sequential(torch.nn.Linear(4, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2))
optimizer = torch.optim.Adam(q.parameters())
obs, _ = env.reset(seed=0)
for step in range(500):
    action = random.randrange(2) if random.random() < 0.5 else int(q(torch.tensor(obs)).argmax())
    new, reward, terminated, truncated, _ = env.step(action)
    replay.append((obs, action, reward, new, terminated))
    obs = env.reset()[0] if terminated or truncated else new
    if step > 300:
        s, a, r, s2, done = (torch.tensor(np.array(x)) for x in zip(*random.sample(replay, 32)))
        y = r.float() + 0.9 * MASK * q(s2).amax(1).detach()
        loss = (q(s).gather(1, a[:, None]).squeeze(1) - y).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.mark.parametrize(("mask", "bugs"), [("~done", []), ("1", ["missing-done-mask"])])
def test_only_a_missing_mask_is_accused(mask, bugs, tmp_path):
    (script := tmp_path / "train.py").write_text(SCRIPT.replace("MASK", mask))
    assert doctor.examine(script, python=sys.executable, seconds=600, yes=True).bugs == bugs
