"""Has Stable-Baselines3's PPO report what its loss compares, without importing that library.

Its `train` has no callback inside. So three methods are wrapped for a while, all on the policy
and the buffer, which `model.save` does not pickle.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

from rlcourse._system.errors import UsageError


@contextlib.contextmanager
def reporting(model: Any, sync: Callable[..., None], record: Callable[..., None]) -> Iterator[None]:
    """Meanwhile, the model calls `sync` after each rollout, and `record` for each minibatch."""
    if not all(hasattr(model, name) for name in ("rollout_buffer", "policy", "clip_range")):
        raise UsageError(
            f"watch takes a PPO model of Stable-Baselines3, not {type(model).__name__}. In any "
            "other loop, call trace.sync(policy) and trace.record(log_prob, old_log_prob)."
        )
    buffer, policy = model.rollout_buffer, model.policy
    epoch, batch = -1, None

    def finish_rollout(original: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal epoch
        epoch = -1
        sync(policy)
        return original(*args, **kwargs)

    def minibatches(original: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        nonlocal epoch, batch
        epoch += 1
        try:
            for batch in original(*args, **kwargs):  # noqa: UP028, as `evaluate` reads it
                yield batch
        finally:  # also when `target_kl` ends the epoch early
            batch = None

    def evaluate(original: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal batch
        _, log_prob, entropy = result = original(*args, **kwargs)
        if batch is not None:  # a callback may evaluate actions too
            real = batch.mask > 0 if hasattr(batch, "mask") else ...  # an LSTM's rows are padded
            entropy = None if entropy is None else entropy[real]
            clip = model.clip_range(model._current_progress_remaining)
            record(clip, log_prob[real], batch.old_log_prob[real], entropy=entropy, epoch=epoch)
            batch = None
        return result

    with contextlib.ExitStack() as patches:
        for owner, name, wrapper in (
            (buffer, "compute_returns_and_advantage", finish_rollout),
            (buffer, "get", minibatches),
            (policy, "evaluate_actions", evaluate),
        ):
            wrapped = functools.partial(wrapper, getattr(owner, name))
            patches.enter_context(mock.patch.object(owner, name, wrapped))
        yield
