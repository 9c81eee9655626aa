"""The bookkeeping around a training loop, so that an algorithm's file holds only the algorithm."""

import contextlib
import dataclasses
import math
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from types import TracebackType
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor, nn

from rlcourse._system.errors import NonFiniteError, UsageError, WorkerError
from rlcourse._system.interrupts import carry
from rlcourse._system.progress import progress_bar
from rlcourse.core.devices import pick_device, private_torch_state
from rlcourse.core.settings import Settings
from rlcourse.core.spaces import action_kind
from rlcourse.envs.make import make_envs
from rlcourse.runs.evaluation import evaluate
from rlcourse.runs.factories import describe_factory
from rlcourse.runs.run import Run
from rlcourse.runs.scores import Score
from rlcourse.runs.tables import to_table

POOLED_STEPS = 50
Scalars = Mapping[str, Tensor | float]
Learner = TypeVar("Learner", bound=nn.Module)


class Training(Generic[Learner]):
    """Seeds, envs, a new agent, the progress bar, the log, and when to stop.

    Use it as a context manager. A KeyboardInterrupt or a WorkerError passes through, and takes
    the run so far with it, as its `run`.
    The agent is of the class `kind`, which gets `options` as well as the common settings.
    `vectorize` allows an env's native vector form, for a loop that leaves out its reset steps.
    Teams and navigation have subclasses, with their own envs and evaluation.
    """

    RUN: ClassVar[type[Run]] = Run

    def __init__(
        self,
        algo: str,
        config: Settings,
        progress: bool,
        kind: Callable[..., Learner],
        *,
        vectorize: bool = False,
        **options: Any,
    ) -> None:
        self._kind, self.vectorize, self._options = kind, vectorize, options
        self._pending: list[tuple[int, Scalars]] = []
        self._records: dict[str, list[dict[str, float]]] = {}
        self._algo, self.config, self._progress = algo, config, progress
        self._updates: list[dict[str, float]] = []
        self._seconds = 0.0
        self._stopped = "steps"
        self._factory: str | None = None

    @staticmethod
    def make_envs(config: Settings, seed: int | list[int], vectorize: bool = False) -> Any:
        """The envs that one process trains on."""
        return make_envs(config.env, config.envs_each, seed, vectorize=vectorize)

    @staticmethod
    def action_spaces(envs: Any) -> list[Space]:
        return [envs.action_space]

    @classmethod
    def checked_envs(cls, algo: str, config: Settings, vectorize: bool = False) -> Any:
        """The run's envs, if the algorithm can act in them."""
        envs = cls.make_envs(config, config.seed, vectorize)
        with contextlib.ExitStack() as on_error:
            on_error.callback(envs.close)
            for space in cls.action_spaces(envs):
                _check_actions(algo, config, space)
            on_error.pop_all()
        return envs

    def evaluate(self) -> Score:
        agent: Any = self.agent
        return evaluate(agent, self.config.env, seed=self.config.seed)

    def episode_columns(self) -> list[str]:
        """The names of the numbers in each of `envs.episodes`."""
        return ["step", "return", "length"]

    def __enter__(self) -> Self:
        config, device = self.config, pick_device(self.config.device)
        self._device = device
        with contextlib.ExitStack() as stack:
            stack.enter_context(private_torch_state(config.seed, device))
            self.envs = self.checked_envs(self._algo, config, self.vectorize)
            stack.callback(self.envs.close)
            if callable(config.env):
                self._factory = describe_factory(config.env, self.envs.envs[0])
            spaces = self.envs.observation_space, self.envs.action_space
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
        config, next_evaluation = self.config, self.config.eval_every
        while self.envs.steps < config.steps:
            start = time.perf_counter()
            yield 1 - self.envs.steps / config.steps
            self._seconds += time.perf_counter() - start

            if not self._bar.disable:
                self._show_progress()
            if config.until is not None and self.envs.steps >= next_evaluation:
                next_evaluation = self.envs.steps + config.eval_every
                if self.evaluate().mean >= config.until:
                    self._stopped = "until"
                    return

    def _show_progress(self) -> None:
        if recent := [episode[1] for episode in self.envs.episodes[-20:]]:
            self._bar.set_postfix_str(f"return {sum(recent) / len(recent):.1f}", refresh=False)
        self._bar.update(min(self.envs.steps, self.config.steps) - self._bar.n)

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
        """Tensors stay where they are, since reading each would wait for a GPU."""
        kept = {k: x.detach().mean() if isinstance(x, Tensor) else x for k, x in scalars.items()}
        self._pending.append((self.envs.steps, kept))

    def _flush(self) -> None:
        """One transfer from the device, for all that is pending."""
        entries = [(step, *item) for step, scalars in self._pending for item in scalars.items()]
        self._pending = []
        if not entries:
            return
        on_device = [x.to(self._device) for _, _, x in entries if isinstance(x, Tensor)]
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
        config = self.config
        settings: dict[str, Any] = {
            f.name: getattr(config, f.name) for f in dataclasses.fields(config)
        }
        settings["env"] = config.env if isinstance(config.env, str) else None
        # As JSON gives them back.
        settings |= {name: list(x) for name, x in settings.items() if isinstance(x, tuple)}
        names = self.episode_columns()
        episodes = dict(zip(names, np.reshape(self.envs.episodes, (-1, len(names))).T, strict=True))
        episodes |= {name: episodes[name].astype(int) for name in ("step", "length")}
        # A quantity can miss a row: an actor that waits its turn, or an agent that was absent.
        blank = {name: math.nan for row in self._updates for name in row}
        rows = {"updates": [blank | row for row in self._updates], **self._records}
        self.agent.zero_grad()
        return self.RUN(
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


def _check_actions(algo: str, config: Settings, space: Space) -> None:
    """Refuse actions that the algorithm cannot produce, and name the algorithms that can."""
    if (kind := action_kind(space)) in config.ACTIONS:
        return
    from rlcourse import algos  # only the message needs the others

    configs = {name: algos.module_of(name).Config for name in algos.NAMES}
    like = "team" if config.ENVS == "team" else "gymnasium"
    others = [
        name for name, other in configs.items() if kind in other.ACTIONS and like == other.ENVS
    ]
    way_out = "Wrap the env so that it takes Discrete actions, or a bounded float Box."
    raise UsageError(
        f"{algo} cannot handle the action space {' '.join(str(space).split())[:80]}. "
        + (f"These can: {', '.join(others)}." if others else way_out)
    )
