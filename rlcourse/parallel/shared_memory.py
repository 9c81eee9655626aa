"""What Hogwild's workers hold in common, with no lock."""

import copy

import torch
from torch import Tensor, nn

from rlcourse.core.targets import Network


class Shared:
    """Weights, RMSProp's statistics and two counters, in shared memory on the CPU.

    Attributes:
        square_avg: Made here, before any worker starts. A torch optimizer makes its state at its
            first step, so each process would silently get its own.
        steps, updates: [workers]. A worker adds only to its own entry, since `+=` on one common
            counter would lose counts. The sum is the global figure.
    """

    def __init__(self, model: nn.Module, workers: int, steps: int = 0) -> None:
        self.weights = {name: _shared(p.detach()) for name, p in model.named_parameters()}
        self.square_avg = {name: _shared(torch.zeros_like(w)) for name, w in self.weights.items()}
        self.steps = _shared(torch.zeros(workers, dtype=torch.int64))
        self.steps[0] = steps  # of a run that resumes
        self.updates = _shared(torch.zeros(workers, dtype=torch.int64))

    def view(self, model: Network) -> Network:
        """A network like `model` whose weights are the shared ones, but whose `.grad` is its own.

        Threads that used one module would overwrite each other's gradients.
        """
        view = copy.deepcopy(model).cpu()
        for name, p in view.named_parameters():
            p.data, p.grad = self.weights[name], None
        return view


def _shared(tensor: Tensor) -> Tensor:
    return tensor.to("cpu", copy=True).share_memory_()
