"""Where the watcher is attached to torch and the envs. No hook changes a value or draws one."""

from __future__ import annotations

import inspect
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import optimizer as optimizers

from rlcourse.doctor.probe.adapters.libraries import Library, when_imported
from rlcourse.doctor.probe.patches import Original, Patches
from rlcourse.doctor.probe.torch_internals import off_tape
from rlcourse.doctor.probe.watcher import Watcher

_installed: weakref.WeakSet[Hooks] = weakref.WeakSet()


def _leave_forked_child_alone() -> None:
    for hooks in _installed:
        hooks.stop_reporting()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_forked_child_alone)


class Hooks:
    """They report the outermost calls of one thread: what the script itself sees and does."""

    def __init__(self, watcher: Watcher) -> None:
        self.watcher, self._patches = watcher, Patches()
        self._thread: int | None = threading.get_ident()
        self._busy = False  # inside a call that has been reported, or in the doctor's own work
        self._in_network = False
        self._entered: set[int] = set()  # envs in mid-call, which may call their own methods
        self._steps: list[Any] = []  # an optimizer's step may call another's
        self._handles: list[Any] = []

    def install(self) -> None:
        patches = self._patches
        _installed.add(self)
        when_imported(patches, self._hook_library)
        patches.wrap(nn.Module, "__call__", self.call)
        patches.wrap(Tensor, "copy_", self._copy)
        patches.wrap(torch.autograd, "backward", self._backward)
        patches.wrap(torch.autograd, "grad", self._grad)
        patches.wrap(torch.optim.Optimizer, "add_param_group", self._add_group)
        self._handles = [
            optimizers.register_optimizer_step_pre_hook(self._before_step),
            optimizers.register_optimizer_step_post_hook(self._after_step),
        ]

    def stop_reporting(self) -> None:
        self._thread = None
        self.watcher.tape.run(False)

    def remove(self) -> None:
        self.stop_reporting()
        self.watcher.tape.clear()
        self._patches.undo()
        for handle in self._handles:
            handle.remove()

    def call(self, original: Original, module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        if not self._ours():
            return original(module, *args, **kwargs)
        if self._busy:
            if self._in_network and args and isinstance(args[0], Tensor):
                self.watcher.network_inputs.passed_on(args[0])
            return original(module, *args, **kwargs)
        given = tuple([x for x in (*args, *kwargs.values()) if isinstance(x, (Tensor, np.ndarray))])
        # A module that takes a container is looked through: what it calls shows which part it uses.
        if not given and (args or kwargs) and any(True for _ in module.children()):
            return original(module, *args, **kwargs)
        self._busy = True
        try:
            try:
                self.watcher.calling(module, given)
            except Exception as error:
                self._give_up(error)
            self._in_network = True
            output = original(module, *args, **kwargs)
            self.watcher.answered(module, output)
            return output
        finally:
            self._busy = self._in_network = False

    def step(self, original: Original, env: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._ours() or id(env) in self._entered:
            return original(env, *args, **kwargs)
        action = next(iter((*args, *kwargs.values())), None)
        seen = None if self._busy else self._report(self.watcher.acting, env, action)
        result = self._in_env(original, env, *args, **kwargs)
        self._report(self.watcher.layer_stepped, env, result)
        return self.stepped(seen[0], seen[1], result) if seen else result

    def stepped(self, env: Any, actions: Any, result: Any) -> Any:
        self._report(self.watcher.stepped, env, actions, result)
        return result

    def _reset(self, original: Original, env: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._ours() or id(env) in self._entered:
            return original(env, *args, **kwargs)
        result = self._in_env(original, env, *args, **kwargs)
        self._report(self.watcher.layer_reset, env)
        if not self._busy:
            self._report(self.watcher.reset, env, args, kwargs, result)
        return result

    def _seed(self, original: Original, env: Any, *args: Any, **kwargs: Any) -> Any:
        result = self._inside(original, env, *args, **kwargs)
        if self._ours() and not self._busy:
            self._report(self.watcher.seeded, env, next(iter((*args, *kwargs.values())), None))
        return result

    def _backward(self, original: Original, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if self._busy or not self._ours():
            return original(tensors, *args, **kwargs)
        loss = self._report(self.watcher.differentiating, _first(tensors), True)
        self._inside(original, tensors, *args, **kwargs)
        self._report(self.watcher.backward_done, loss)
        return None

    def _grad(self, original: Original, outputs: Any, *args: Any, **kwargs: Any) -> Any:
        if self._busy or not self._ours():
            return original(outputs, *args, **kwargs)
        if args and isinstance(args[0], Iterator):  # such as net.parameters()
            args = (tuple(args[0]), *args[1:])
        self._report(self.watcher.differentiating, _first(outputs), False)
        gradients = self._inside(original, outputs, *args, **kwargs)
        if args and isinstance(args[0], (list, tuple)):
            self._report(self.watcher.grad_done, args[0], gradients)
        return gradients

    def _copy(self, original: Original, into: Tensor, *args: Any, **kwargs: Any) -> Any:
        if (
            not (self._busy or self._steps)
            and args
            and isinstance(args[0], Tensor)
            and self._ours()
        ):
            self._report(self.watcher.weights.copied, into, args[0])
        return self._inside(original, into, *args, **kwargs)

    def _add_group(self, original: Original, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        original(optimizer, *args, **kwargs)
        if self._ours():
            self._report(self.watcher.optimizer_made, optimizer)

    def _before_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if self._ours():
            outermost = not self._steps
            self._steps.append(
                self._report(self.watcher.stepping, optimizer) if outermost else None
            )

    def _after_step(self, optimizer: Any, args: Any, kwargs: Any) -> None:
        if self._ours() and self._steps and (weights := self._steps.pop()) is not None:
            self._report(self.watcher.step_done, weights)

    def _ours(self) -> bool:
        return threading.get_ident() == self._thread

    def _inside(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        if not self._ours():
            return original(*args, **kwargs)
        was, self._busy = self._busy, True
        try:
            return original(*args, **kwargs)
        finally:
            self._busy = was

    def _in_env(self, original: Original, env: Any, *args: Any, **kwargs: Any) -> Any:
        self._entered.add(id(env))
        try:
            return self._inside(original, env, *args, **kwargs)
        finally:
            self._entered.discard(id(env))

    def _report(self, event: Callable[..., Any], *details: Any) -> Any:
        """Tell the watcher. What it computes stays off the tape."""
        was, self._busy = self._busy, True
        try:
            with off_tape():
                return event(*details)
        except Exception as error:
            self._give_up(error)
        finally:
            self._busy = was

    def _give_up(self, error: Exception) -> None:
        self.stop_reporting()
        self.watcher.failed(error)

    def _hook_library(self, library: Library) -> None:
        for kind in dict.fromkeys(kind for base in library.bases for kind in _family(base)):
            self._hook_env(kind)
        for base in library.bases:
            self._hook_future_envs(base)

    def _hook_env(self, kind: type) -> None:
        for name, hook in (("step", self.step), ("reset", self._reset), ("seed", self._seed)):
            if inspect.isfunction(vars(kind).get(name)):
                self._patches.wrap(kind, name, hook)

    def _hook_future_envs(self, base: type) -> None:
        def subclassed(kind: type, /, **options: Any) -> None:
            super(base, kind).__init_subclass__(**options)  # type: ignore[arg-type]
            self._hook_env(kind)

        self._patches.set(base, "__init_subclass__", classmethod(subclassed))


def _family(kind: Any) -> Iterator[type]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)


def _first(tensors: Any) -> Tensor:
    return tensors if isinstance(tensors, Tensor) else tensors[0]
