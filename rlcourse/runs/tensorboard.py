"""A run's progress as TensorBoard's event files."""

import contextlib
import statistics
from pathlib import Path

from rlcourse._system.errors import UsageError
from rlcourse._system.extras import need
from rlcourse.core.events import Progress


class TensorBoard:
    """An observer. A resumed run begins at `step`, and hides what a killed one wrote past it."""

    def __init__(self, folder: Path, step: int) -> None:
        need("tensorboard", "TensorBoard's event files")
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(folder, purge_step=step + 1 if step else None, flush_secs=5)

    def __call__(self, event: object) -> None:
        if not isinstance(event, Progress):
            return
        scalars = {f"updates/{name}": value for name, value in event.losses.items()}
        if event.returns:
            scalars["episodes/return"] = statistics.fmean(event.returns)
        if event.evaluation is not None:
            scalars["evaluations/return"] = event.evaluation
        try:
            for name, value in scalars.items():
                self._writer.add_scalar(name, value, event.step)
        except OSError as error:
            raise UsageError(f"Cannot write TensorBoard's files: {error.strerror}.") from error

    def close(self) -> None:
        with contextlib.suppress(OSError):  # training has said so, or has ended
            self._writer.close()
