"""A scene for people to look at: large pictures, the floor plan, and the env's frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from rlcourse.navigation.scene import COLLISION, Scene

HEIGHT, WIDTH, GAP, TITLE = 156, 208, 7, 20  # of a frame's panels, which make it 600 wide
BLOCKED, FLOOR, WALKER, TRAIL, GOAL = "#666666", "#F2F2F2", "#0072B2", "#56B4E9", "#D55E00"


class Plan(NamedTuple):
    """The states from above, with y up and a cell as the unit. A right turn is clockwise."""

    position: np.ndarray  # [N, 2]
    facing: np.ndarray  # [N, 2], of length 1

    def pointer(self, state: int) -> np.ndarray:
        """[3, 2]: the corners of a triangle that stands and points as the state does."""
        x, y = self.facing[state]
        shape = np.array([(0.42, 0), (-0.28, 0.3), (-0.28, -0.3)])
        return self.position[state] + shape @ np.array([(x, y), (-y, x)])


def floor_plan(scene: Scene) -> Plan:
    """A dump does not say which way rotation 0 faces, or which way it counts. Its graph does."""
    adds = (scene.rotation[scene.moves[:, 1]] - scene.rotation) % 360
    clockwise = 1 if (adds == 90).sum() >= (adds == 270).sum() else -1
    # Points are complex numbers here, so that a product turns them.
    facing = np.array([1j, 1, -1j, -1])[clockwise * np.rint(scene.rotation / 90).astype(int) % 4]
    position = scene.location[:, 0] + 1j * scene.location[:, 1]
    walks = scene.graph[:, 0] != COLLISION
    step = position[scene.graph[walks, 0]] - position[walks]
    if not step.any():
        position = position / 0.5
    else:
        # Each forward step votes for how the axes lie: as they are, or seen in a mirror.
        plain, mirrored = (step / facing[walks]).sum(), (step.conj() / facing[walks]).sum()
        if abs(mirrored) > abs(plain):
            position, plain = position.conj(), mirrored
        facing = facing * np.exp(1j * np.angle(plain))
        position = position / np.median(abs(step[step != 0]))
    return Plan(*(np.column_stack([z.real, z.imag]) for z in (position, facing)))


def picture(scene: Scene, state: int, height: int = 240, width: int = 320) -> np.ndarray:
    """What a state sees, [height, width, 3] uint8, for display. A policy gets `scene.views`."""
    scene.check(state)
    if scene.room is not None:
        return scene.room.render(np.array([state]), height, width)[0]
    if scene.views is None:
        image = Image.new("RGB", (width, height), FLOOR)
        ImageDraw.Draw(image).text((10, 10), f"No picture of state {state}", "black")
        return np.array(image)
    image = Image.fromarray(scene.views[state])
    return np.array(image.resize((width, height), Image.Resampling.BOX))


def frame(scene: Scene, path: Sequence[int], goal: int) -> np.ndarray:
    """The view from the end of `path`, the goal's view and the map, side by side."""
    bumped = ", collision" if len(path) > 1 and path[-1] == path[-2] else ""
    panels = {
        f"View, step {len(path) - 1}{bumped}": picture(scene, path[-1], HEIGHT, WIDTH),
        "Goal, reached" if path[-1] == goal else "Goal": picture(scene, goal, HEIGHT, WIDTH),
        "Map": _map(floor_plan(scene), path, goal),
    }
    image = Image.new("RGB", (2 * WIDTH + HEIGHT + 4 * GAP, TITLE + HEIGHT + GAP), "white")
    for number, (title, panel) in enumerate(panels.items()):
        left = GAP + number * (WIDTH + GAP)
        ImageDraw.Draw(image).text((left, 4), title, "black")
        image.paste(Image.fromarray(panel), (left, TITLE))
    return np.array(image)


def _map(plan: Plan, path: Sequence[int], goal: int) -> np.ndarray:
    low, high = plan.position.min(axis=0), plan.position.max(axis=0)
    cell = HEIGHT / ((high - low).max() + 1.3)

    def pixels(points: np.ndarray) -> list[float]:
        return ((points - (low + high) / 2) * (cell, -cell) + HEIGHT / 2).ravel().tolist()

    image = Image.new("RGB", (HEIGHT, HEIGHT), BLOCKED)
    draw = ImageDraw.Draw(image)
    corners = np.array([(-0.5, 0.5), (0.5, -0.5)])
    for centre in np.unique(plan.position, axis=0):
        draw.rectangle(pixels(centre + corners), FLOOR, outline="#CCCCCC")
    draw.line(pixels(plan.position[list(path)]), TRAIL, width=3, joint="curve")
    draw.ellipse(pixels(plan.position[path[0]] + corners * 0.3), TRAIL)
    # The goal has a border too, which shows when the walker stands there.
    draw.rectangle(pixels(plan.position[goal] + corners), outline=GOAL, width=2)
    draw.polygon(pixels(plan.pointer(goal)), GOAL)
    draw.polygon(pixels(plan.pointer(path[-1])), WALKER)
    return np.array(image)
