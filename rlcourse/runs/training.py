"""The bookkeeping around a training loop, so that an algorithm's file holds only the algorithm."""

import contextlib
import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import Any, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from rlcourse.core.agent import Agent
from rlcourse.core.devices import as_array, pick_device, private_torch_state
from rlcourse.core.errors import NonFiniteError, WorkerError
from rlcourse.core.interrupts import carry
from rlcourse.core.nav_settings import NavSettings
from rlcourse.core.progress import progress_bar
from rlcourse.core.settings import Settings
from rlcourse.core.spaces import check_action_space
from rlcourse.core.team_settings import TeamSettings
from rlcourse.core.teams import Team
from rlcourse.envs.navigation.batch import NavBatch
from rlcourse.envs.navigation.tasks import Tasks
from rlcourse.runs.evaluation import evaluate, make_batch
from rlcourse.runs.factories import describe_factory
from rlcourse.runs.run import Run
from rlcourse.runs.tables import to_table

POOLED_STEPS = 50
Scalars = Mapping[str, Tensor | float]
Learner = TypeVar("Learner", bound=Agent | Team)


def training_batch(config: Settings, seed: int | list[int]) -> Any:
    """The envs that one process trains on."""
    if isinstance(config, NavSettings) and config.navigates:
        return NavBatch(Tasks(config), config.envs_each, seed)
    return make_batch(config.env, config.envs_each, seed, isinstance(config, TeamSettings))


def _number(x: Tensor | float) -> Tensor | float:
    """The mean of `x`: a float, unless that would mean waiting for a GPU."""
    if not isinstance(x, Tensor):
        return float(x)
    if not x.is_cpu:
        return x.detach().mean() if x.ndim else x.detach()
    return float(as_array(x).sum()) / x.numel() if x.ndim else x.item()


class Training(Generic[Learner]):
    """Seeds, envs, a new agent, the progress bar, the log, and when to stop.

    Use it as a context manager. A KeyboardInterrupt or a WorkerError passes through, and takes
    the run so far with it, as its `run`.
    The agent is of the class `kind`, which gets `options` as well as the common settings.
    """

    def __init__(
        self,
        algo: str,
        config: Settings,
        progress: bool,
        kind: Callable[..., Learner],
        **options: Any,
    ) -> None:
        self._kind, self._options = kind, options
        self._pending: list[tuple[int, Scalars]] = []
        self._records: dict[str, list[dict[str, float]]] = {}
        self._algo, self._config, self._progress = algo, config, progress
        self._updates: list[dict[str, float]] = []
        self._seconds = 0.0
        self._stopped = "steps"
        self._factory: str | None = None

    def __enter__(self) -> Self:
        config, device = self._config, pick_device(self._config.device)
        with contextlib.ExitStack() as stack:
            stack.enter_context(private_torch_state(config.seed, device))
            team = isinstance(config, TeamSettings)
            self.envs = training_batch(config, config.seed)
            stack.callback(self.envs.close)
            if callable(config.env):
                self._factory = describe_factory(config.env, self.envs.envs[0])
            spaces = self.envs.observation_space, self.envs.action_space
            for space in spaces[1].values() if team else spaces[1:]:
                check_action_space(self._algo, space)
            common = config.hidden, config.normalize_obs, config.value_scale
            self.agent = self._kind(*spaces, *common, **self._options)
            self.agent.to(device)
            self._bar = stack.enter_context(
                progress_bar(
                    self._progress,
                    desc=f"{self._algo} on {device}",
                    total=config.steps,
                    unit="step",
                    unit_scale=True,
                    delay=0.5,
                )
            )
            self._cleanup = stack.pop_all()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._cleanup.close()
        if isinstance(error, KeyboardInterrupt):
            self._stopped = "interrupted"
            run = self.run()
            carry(error, "run", run, f"The {run.algo} run stopped at step {run.steps:,}.")
            return
        self._flush()  # a NaN in here would be the cause of whatever an env then raised
        if isinstance(error, WorkerError):
            self._stopped = "failed"
            error.run = self.run()

    def updates(self) -> Iterator[float]:
        """Yield once an update until training is over: the share of steps left, from 1 to 0."""
        config, next_evaluation = self._config, self._config.eval_every
        while self.envs.steps < config.steps:
            start = time.perf_counter()
            yield 1 - self.envs.steps / config.steps
            self._seconds += time.perf_counter() - start

            if not self._bar.disable:
                self._show_progress()
            if config.until is not None and self.envs.steps >= next_evaluation:
                next_evaluation = self.envs.steps + config.eval_every
                env = self.envs.tasks if isinstance(self.envs, NavBatch) else config.env
                if evaluate(self.agent, env, seed=config.seed).mean >= config.until:
                    self._stopped = "until"
                    return

    def _show_progress(self) -> None:
        if recent := [episode[1] for episode in self.envs.episodes[-20:]]:
            self._bar.set_postfix_str(f"return {sum(recent) / len(recent):.1f}", refresh=False)
        self._bar.update(min(self.envs.steps, self._config.steps) - self._bar.n)

    def log(self, *steps: Scalars) -> None:
        """Record an update: the mean, over its gradient steps, of each named scalar.

        Raises NonFiniteError for the first quantity that is not finite. Later ones usually
        only inherit the fault.
        """
        for step in steps:
            self._keep(step)
        self._flush()

    def log_step(self, **scalars: Tensor) -> None:
        """Record one of very many gradient steps. Each `POOLED_STEPS` of them become one row.

        A batch of values counts as its mean.
        """
        self._keep(scalars)
        if len(self._pending) >= POOLED_STEPS:
            self._flush()

    def record(self, table: str, **row: float) -> None:
        """Add a row, at the present step, to a table of the algorithm's own."""
        self._records.setdefault(table, []).append({"step": self.envs.steps, **row})

    def _keep(self, scalars: Scalars) -> None:
        kept = {name: _number(x) for name, x in scalars.items()}
        self._pending.append((self.envs.steps, kept))

    def _flush(self) -> None:
        """One transfer from the device, for all that is pending."""
        entries = [(step, *item) for step, scalars in self._pending for item in scalars.items()]
        self._pending = []
        if not entries:
            return
        on_device = [x for _, _, x in entries if isinstance(x, Tensor)]
        fetched = iter(torch.stack(on_device).tolist() if on_device else ())
        columns: dict[str, list[float]] = {}
        for step, name, x in entries:
            value = next(fetched) if isinstance(x, Tensor) else x
            if not math.isfinite(value):
                raise NonFiniteError(
                    f"Training stopped at step {step}: {name} is {value}. Check the update rules, "
                    "or take smaller steps."
                )
            columns.setdefault(name, []).append(value)
        means = {name: statistics.fmean(column) for name, column in columns.items()}
        self._updates.append({"step": entries[-1][0], **means})

    def run(self) -> Run:
        """The record of everything so far."""
        config = self._config
        settings: dict[str, Any] = {
            f.name: getattr(config, f.name) for f in dataclasses.fields(config)
        }
        settings["env"] = config.env if isinstance(config.env, str) else None
        # As JSON gives them back.
        settings |= {name: list(x) for name, x in settings.items() if isinstance(x, tuple)}
        members = len(self.agent.names) if isinstance(self.agent, Team) else 0
        step, episode_return, length, *each = np.reshape(self.envs.episodes, (-1, 3 + members)).T
        episodes = {
            "step": step.astype(int),
            "return": episode_return,
            "length": length.astype(int),
            **{f"return_{k}": returns for k, returns in enumerate(each)},
        }
        # A quantity can miss a row: an actor that waits its turn, or an agent that was absent.
        blank = {name: math.nan for row in self._updates for name in row}
        rows = {"updates": [blank | row for row in self._updates], **self._records}
        self.agent.zero_grad()
        return Run(
            algo=self._algo,
            config=settings,
            agent=self.agent,
            tables={"episodes": episodes, **{name: to_table(r) for name, r in rows.items()}},
            steps=self.envs.steps,
            train_seconds=self._seconds,
            stopped=self._stopped,
            device=str(self.agent.device),
            factory=self._factory,
            _env=config.env,
        )
