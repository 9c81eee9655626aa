"""The scenes and targets that the settings describe, as tables that a whole batch can index."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from rlcourse._system.errors import UsageError
from rlcourse.navigation.drawing import picture
from rlcourse.navigation.scene import MAX_FEATURE, Scene, oracle
from rlcourse.navigation.settings import HISTORY, NavSettings


class Task(NamedTuple):
    scene: int  # its number among the scenes
    goal: int  # a state of that scene


class Tasks:
    """Scenes, the tasks to train on, and those held out. Arrays of states come with their scenes.

    Attributes:
        observation_space: `history` [4, F], oldest first; `goal` [F]; and the number of the
            `scene`, which only picks a head of the network. With `pixels`, a frame is a picture
            [H, W, 3] uint8, and F is H * W * 3 where it is flat.
    """

    def __init__(self, settings: NavSettings, scenes: Sequence[Scene] | None = None) -> None:
        self.settings, self.scenes = settings, tuple(scenes or _scenes(settings))
        frame = _picture_space if settings.pixels else _feature_space
        self.trained, self.held_out = _targets(settings, self.scenes)
        self.observation_space = spaces.Dict(
            goal=frame(settings, self.scenes),
            history=frame(settings, self.scenes, HISTORY),
            scene=spaces.Discrete(len(self.scenes)),
        )
        self.action_space = spaces.Discrete(4)

        # All scenes in one table each: state s of scene k is row first[k] + s.
        self._first = np.cumsum([0, *map(len, self.scenes)])
        self._moves = np.concatenate([scene.moves for scene in self.scenes])
        self._oracles: dict[Task, np.ndarray] = {}

    @functools.cached_property
    def _frames(self) -> np.ndarray:
        """[states, samples, F]. Made on first use, as a dump's pictures may be too many to hold."""
        if self.settings.pixels:
            views = [self.view(scene, s) for scene in self.scenes for s in range(len(scene))]
            return np.reshape(views, (len(views), 1, -1))
        samples = min(scene.features.shape[1] for scene in self.scenes)
        return np.concatenate([scene.features[:, :samples] for scene in self.scenes])

    def view(self, scene: Scene, state: int) -> np.ndarray:
        """The picture [H, W, 3] uint8 that a policy gets with `pixels`."""
        size = self.settings.picture_size
        return picture(scene, state, *size) if size else scene.views[state]

    def move(self, scene: np.ndarray, state: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The states after the actions. All are [B]. A collision stays where it was."""
        return self._moves[self._first[scene] + state, action]

    def reward(self, arrived: np.ndarray, collided: np.ndarray) -> np.ndarray:
        """[B] bool -> [B]."""
        c = self.settings
        return np.where(
            arrived, c.goal_reward, np.where(collided, c.collision_reward, c.step_reward)
        )

    def frames(
        self, scene: np.ndarray, state: np.ndarray, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The frames [..., F] of states [...]: a random one of their samples, or the first."""
        samples = self._frames.shape[1]
        sample = rng.integers(samples, size=np.shape(state)) if rng and samples > 1 else 0
        return self._frames[self._first[scene] + state, sample]

    def observe(self, scene: np.ndarray, history: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Flat observations [B, obs_dim] of scene [B], states history [B, 4] and goal [B]."""
        return self.flat(scene, self.frames(scene[:, None], history), self.frames(scene, goal))

    def flat(self, scene: np.ndarray, history: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """The same from frames [B, 4, F] and [B, F], in the order of Gymnasium's `flatten`."""
        one_hot = np.eye(len(self.scenes), dtype=goal.dtype)[scene]
        frames = history.reshape(len(scene), HISTORY * goal.shape[1])
        return np.concatenate([goal, frames, one_hot], axis=1)

    def oracle(self, scene: np.ndarray, state: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """The oracle's action probabilities [B, 4] for scene, state and goal [B]."""
        labels = np.zeros((len(state), 4), np.float32)
        for row, (k, s, g) in enumerate(np.stack([scene, state, goal], axis=1).tolist()):
            if (task := Task(k, g)) not in self._oracles:
                self._oracles[task] = oracle(self.scenes[k], g)
            labels[row] = self._oracles[task][s]
        return labels


def _feature_space(settings: NavSettings, scenes: Sequence[Scene], *count: int) -> spaces.Box:
    if len(widths := {scene.features.shape[2] for scene in scenes}) > 1:
        raise UsageError(f"The scenes' features differ in width: {sorted(widths)}. Part them.")
    return spaces.Box(-MAX_FEATURE, MAX_FEATURE, (*count, *widths))


def _picture_space(settings: NavSettings, scenes: Sequence[Scene], *count: int) -> spaces.Box:
    for scene in scenes:
        if scene.views is None:
            raise UsageError(f"{scene.name} has no pictures. Leave pixels off to use its features.")
    sizes = {settings.picture_size or scene.views[0].shape[:2] for scene in scenes}
    if len(sizes) > 1:
        raise UsageError(f"The scenes' pictures differ in size: {sorted(sizes)}. Set picture_size.")
    return spaces.Box(0, 255, (*count, *sizes.pop(), 3), np.uint8)


def _scenes(settings: NavSettings) -> list[Scene]:
    from rlcourse.navigation.dumps import read_scenes
    from rlcourse.navigation.rooms import generate_scene

    if settings.dumps:
        return read_scenes(settings.dumps)
    seeds = range(settings.scene_seed, settings.scene_seed + settings.scenes)
    return [generate_scene(seed, settings.room_size) for seed in seeds]


def _targets(settings: NavSettings, scenes: Sequence[Scene]) -> tuple[list[Task], list[Task]]:
    """From the two ends of one shuffle, so that more trained targets leave the held-out ones be."""
    count, chosen = settings.targets, settings.target_states
    if chosen and len(chosen) != count * len(scenes):
        raise UsageError(
            f"target_states has {len(chosen)} ids, and {len(scenes)} scenes of {count} targets "
            f"need {count * len(scenes)}. Change it, or targets."
        )
    trained, held_out = list[Task](), list[Task]()
    for k, scene in enumerate(scenes):
        # RandomState's numbers are frozen for good, and a saved run stores only the seed.
        shuffle = np.random.RandomState([settings.scene_seed + k, 1]).permutation
        order = shuffle(np.flatnonzero((scene.distance > 0).any(axis=0))).tolist()
        if count + settings.held_out > len(order):
            raise UsageError(
                f"{scene.name} has {len(order)} states to go to, too few for {count} targets and "
                f"{settings.held_out} held out. Lower targets or held_out."
            )
        goals = chosen[k * count : (k + 1) * count] or order[:count]
        for goal in goals:
            scene.starts(goal)
        others = [goal for goal in reversed(order) if goal not in goals]
        trained += [Task(k, goal) for goal in goals]
        held_out += [Task(k, goal) for goal in others[: settings.held_out]]
    return trained, held_out
