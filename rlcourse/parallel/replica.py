"""A worker's own envs and agent, and the report on them that the learner needs for its record."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from rlcourse.core.normalizer import RunningNormalizer
from rlcourse.parallel.pickling import env_registrar
from rlcourse.runs.training import Training


class Report(NamedTuple):
    """What a worker's envs did since its last report."""

    steps: int
    episodes: list[tuple[int, float, int]]  # with steps counted from the last report
    seen: RunningNormalizer  # the statistics of the new observations alone

    def add_to(self, training: Training[Any]) -> None:
        envs = training.envs
        envs.episodes += [(envs.steps + step, *rest) for step, *rest in self.episodes]
        envs.steps += self.steps
        training.agent.normalizer.merge(self.seen)


class Replica:
    """Made by the learner, sent to the workers, and opened by each for itself."""

    envs: Any

    def __init__(
        self,
        training: Training[Any],
        device: str = "cpu",
        make_envs: Callable[[int, list[int]], Any] | None = None,
    ) -> None:
        """`make_envs(number, seed)` replaces the batch that the training itself would make."""
        config, agent = training.config, training.agent
        usual = partial(training.make_envs, config, vectorize=training.vectorize)
        self._config, self._device = config, device
        self._resumed_at = [training.envs.steps] if training.envs.steps else []
        self._make_envs = make_envs or (lambda _, seed: usual(seed))
        self._register = env_registrar(config.env)
        self.agent: Any = copy.deepcopy(agent).cpu()

    def open(self, number: int) -> Self:
        """A private copy, with envs and random numbers that no other worker has."""
        self._register()
        own, config = copy.copy(self), self._config
        # Training's own is [seed], and evaluation's [seed, 1].
        seed = [config.seed, 2, number, *self._resumed_at]
        torch.set_num_threads(1)
        torch_seed = int(np.random.SeedSequence([*seed, 1]).generate_state(1)[0])
        torch.default_generator.manual_seed(torch_seed)
        if self._device != "cpu":
            torch.manual_seed(torch_seed)
        own.agent = copy.deepcopy(self.agent).to(self._device)
        own.follow(self.agent.normalizer)
        own.envs = self._make_envs(number, seed)
        return own

    def follow(self, normalizer: RunningNormalizer) -> None:
        """Go on from the learner's statistics, so that one set of weights meets one scale."""
        self.agent.normalizer = _Recording(normalizer)

    def report(self) -> Report:
        envs, batches = self.envs, self.agent.normalizer.batches
        report = Report(envs.steps, envs.episodes, RunningNormalizer(self.agent.obs_dim))
        if batches:
            report.seen.update(np.concatenate(batches))
        envs.steps, envs.episodes, batches[:] = 0, [], []
        return report

    def close(self) -> None:
        self.envs.close()


class _Recording(RunningNormalizer):
    def __init__(self, start: RunningNormalizer) -> None:
        vars(self).update(vars(start))
        self.batches: list[np.ndarray] = []

    def update(self, batch: np.ndarray) -> None:
        super().update(batch)
        self.batches.append(batch)
