"""The last exercise. No two right PPOs give the same numbers, so instruments judge it."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from rlcourse.debug import Finding, KLTrace, Report, run_probes
from rlcourse.envs.probes import PROBES, ProbeEnv, observation
from rlcourse.grading.cases import Check, Mistake, Trial
from rlcourse.grading.examined import examined

_ACTION_TASK = functools.partial(ProbeEnv, next(p for p in PROBES if p.name == "action"))


class _HiddenDelay(gym.Env):
    """Action 1 at the first step pays 2 three steps later, unseen until then; action 0 pays 0.5.

    A critic cannot carry that reward back, so only a sum over later steps finds it.
    """

    observation_space, action_space = gym.spaces.Box(0, 1, (4,)), gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        self.actions: list[int] = []
        return observation(0), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.actions.append(int(action))
        first, count = self.actions[0], len(self.actions)
        reward = {(0, 1): 0.5, (1, 4): 2.0}.get((first, count), 0.0)
        return observation(min(count, 3)), reward, count == 4, False, {}


class _Debt(gym.Env):
    """Episodes of one step. Action 1 pays 1, and takes 3 from the next episode's reward.

    That is no part of this episode's return, so only a sum that crosses the end avoids it.
    """

    observation_space, action_space = _HiddenDelay.observation_space, _HiddenDelay.action_space

    def __init__(self, by_clock: bool) -> None:
        self.by_clock, self.debt = by_clock, 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        return observation(0), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, self.debt = int(action) - self.debt, 3.0 * int(action)
        return observation(0), reward, not self.by_clock, self.by_clock, {}


def _trials(rng: np.random.Generator) -> Iterator[Trial]:
    seed = int(rng.integers(100))

    def traced(train: Callable[..., Any]) -> Report:
        trace = KLTrace()
        train(_ACTION_TASK, 0.9, seed, trace, steps=512)
        return trace.report()

    def probed(name: str, train: Callable[..., Any]) -> Report:
        def trainer(make_env: Callable[[], gym.Env], gamma: float, seed: int) -> Any:
            return train(make_env, gamma, seed, KLTrace())

        report = run_probes(trainer, skip=[p.name for p in PROBES if p.name != name], seed=seed)
        if any(row["result"] == "no critic" for row in report.rows):
            return _bug("no-critic", "Return the critic's value function too, as (act, value).")
        return report

    def clipped(train: Callable[..., Any]) -> Report:
        moved = []
        for clip in (0.02, 100):
            trace = KLTrace()
            train(_ACTION_TASK, 0.9, seed, trace, steps=256, epochs=10, clip=clip)
            moved.append(trace.table("update")["k3"][0])
        if moved[0] < moved[1] / 2:
            return Report("The clip acts.")
        words = f"The first update moves the policy by a KL of {moved[0]:.3g} with clip 0.02, and "
        return _bug("clip-ignored", words + f"{moved[1]:.3g} with clip 100. It should be far less.")

    def prefers_action_1(make_env: Callable[[], gym.Env], kind: str, words: str) -> Callable:
        def judge(train: Callable[..., Any]) -> Report:
            for attempt in (seed, seed + 1):
                act, _ = train(make_env, 0.99, attempt, KLTrace(), steps=512)
                if int(act(observation(0))) == 1:
                    return Report("It learns the better action.")
            return _bug(kind, words)

        return judge

    yield Trial(f"It trains for 512 steps with seed {seed}, and its trace is read.", traced)
    for probe in PROBES:
        shown = f'It trains on the probe "{probe.name}", with seed {seed}.'
        yield Trial(shown, functools.partial(probed, probe.name))
    yield Trial("It trains for 10 epochs with a clip of 0.02, and again with one of 100.", clipped)
    yield Trial(
        "The task's better action pays three steps later, with no sign of it in between.",
        prefers_action_1(_HiddenDelay, "no-look-ahead", "The agent misses a delayed reward."),
    )
    for by_clock, ending in enumerate(("termination", "truncation")):
        yield Trial(
            f"The task's better action lowers the next episode's reward, after a {ending}.",
            prefers_action_1(
                functools.partial(_Debt, bool(by_clock)),
                "advantage-crosses-episodes",
                f"An action is judged by rewards that come after a {ending}.",
            ),
        )
    yield examined(lambda train, env: train(env, 0.99, seed, KLTrace(), steps=256), steps=256)


def _bug(kind: str, message: str) -> Report:
    return Report("", (Finding(kind, message),))


TRAIN_PPO = Check(
    _trials,
    [
        Mistake(
            "ratio-frozen",
            "Take `old_log_prob` from what you stored while collecting.",
            ("old_log_probs[index]", "log_prob.detach()"),
        ),
        Mistake(
            "ratio-not-one",
            "Check that one index picks the rows of every stored column.",
            ("old_log_probs[index]", "old_log_probs[: len(index)]"),
        ),
        Mistake(
            "value-not-learned",
            "Its target is advantage plus value, from before the advantages are standardised.",
            ("targets[index]", "advantages[index]"),
        ),
        Mistake(
            "observation-ignored",
            "The commonest cause is a critic's last layer, which gives [B, 1], left unsqueezed.",
            ("[index]).squeeze(-1)", "[index])"),
        ),
        Mistake(
            "missing-done-mask",
            "Look at the line that computes the TD error.",
            ("(1 - terminals) * ", ""),
        ),
        Mistake(
            "wrong-discount",
            "The TD error and the sum over later steps both need the `gamma` argument.",
            ("rewards + gamma * ", "rewards + "),
        ),
        Mistake(
            "truncation-as-termination",
            "The TD error masks with `terminated` alone; the later steps' sum, with either flag.",
            ("1 - terminals", "1 - ends"),
        ),
        Mistake(
            "autoreset-transition",
            "The next row's value is not this row's next value where an episode ended.",
            ("critic(next_observations).squeeze(-1)", "values.roll(-1)"),
        ),
        Mistake(
            "policy-flipped",
            "`clipped_loss` is already a loss: add it as it is.",
            ("(policy_loss +", "(-policy_loss +"),
        ),
        Mistake(
            "no-look-ahead",
            "Each advantage must add in the next one, finished. Does that loop run backwards?",
            ("reversed(range(len(advantages) - 1))", "range(len(advantages) - 1)"),
        ),
        Mistake(
            "advantage-crosses-episodes",
            "The sum over later steps must stop at either kind of ending.",
            ("1 - ends[t]", "1 - terminals[t]"),
        ),
        Mistake(
            "clip-ignored",
            "Pass the `clip` argument on to the loss.",
            ("advantages[index], clip)", "advantages[index], 0.2)"),
        ),
        Mistake(
            "clip-wrong-side",
            "The clip must remove gains and never penalties, as `clipped_loss` does.",
            (
                "clipped_loss(log_prob, old_log_prob, advantages[index], clip)",
                "-((log_prob - old_log_prob).exp().clamp(1 - clip, 1 + clip) * advantages[index])"
                ".mean()",
            ),
        ),
        Mistake(
            "probs-as-logits",
            "A distribution applies the softmax to its `logits` itself. Give it the raw outputs.",
            (
                "_network(len(obs), gym.spaces.flatdim(env.action_space))",
                "_network(len(obs), gym.spaces.flatdim(env.action_space)).append(nn.Softmax(-1))",
            ),
        ),
    ],
    seconds=90,
    apart=True,
)
