"""First-person pictures of a room of boxes, by casting one ray through each pixel.

Lengths are in cells, x is east, y is north and z is up. Only +, -, *, / and rounding down are
used. IEEE 754 fixes their results, as it does not a sine's, so every machine paints alike.
"""

from dataclasses import dataclass

import numpy as np

FORWARD = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)])  # (x, y) for each heading, clockwise
EYE, CEILING = 0.8, 1.6
HORIZON = 0.4  # how far down the picture it lies: high, to show the furniture at one's feet


@dataclass(frozen=True, eq=False)
class Room:
    """What there is to see, and the N places to see it from. Colours are RGB from 0 to 255."""

    shape: tuple[int, int]  # cells along x and y
    poses: np.ndarray  # [N, 3]: each state's x, y and heading
    paint: np.ndarray  # [4, cells, 3, 3]: for each wall's panels, its colour and its poster's two
    posters: np.ndarray  # [4, cells]: the pattern of each panel's poster, 0 for none
    floor: np.ndarray  # [3]
    boxes: np.ndarray  # [B, 9]: the furniture, as x, y and z ranges and a colour

    def render(self, states: np.ndarray, height: int = 24, width: int = 32) -> np.ndarray:
        """states [S] -> pictures [S, height, width, 3] uint8, 90 degrees wide."""
        poses = self.poses[states]
        ahead, right = FORWARD[poses[:, 2], None], FORWARD[(poses[:, 2] + 1) % 4, None]
        across = (np.arange(width)[:, None] + 0.5) * 2 / width - 1
        # A column's rays share a track over the floor, and a row's rays share a slope.
        track = (ahead + across * right).reshape(-1, 2)  # [S * width, 2]
        track[track == 0] = 1e-9
        origin = np.repeat(poses[:, :2] + 0.5, width, axis=0)
        slope = (HORIZON * height - np.arange(height) - 0.5) * 2 / width  # [height]
        slope[slope == 0] = 1e-9

        depth, colour = self._shell(origin, track, slope)
        for box in self.boxes:
            _add_box(box, origin, track, slope, depth, colour)
        colour *= (1 / (1 + 0.04 * depth))[..., None]  # far things are dimmer
        columns = colour.astype(np.uint8).reshape(len(poses), width, height, 3)
        return np.ascontiguousarray(columns.swapaxes(1, 2))

    def _shell(
        self, origin: np.ndarray, track: np.ndarray, slope: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Depth [C, H] and colour [C, H, 3] of the walls, floor and ceiling, for C columns."""
        reach = (np.where(track > 0, self.shape, 0) - origin) / track
        column, axis, far = np.arange(len(track)), reach.argmin(axis=1), reach.min(axis=1)
        wall = 1 - axis + 2 * (track[column, axis] < 0)  # the heading that faces it
        along = (origin + far[:, None] * track)[column, 1 - axis]
        panel = np.clip(along.astype(int), 0, np.array(self.shape)[1 - axis] - 1)

        # u and v run from -1 to 1 over a poster.
        z = EYE + far[:, None] * slope
        u, v = ((along - panel - 0.5) / 0.26)[:, None], (z - 0.9) / 0.22
        poster, edge = self.posters[wall, panel][:, None], np.maximum(abs(u), abs(v))
        patterns = [u * u + v * v < 0.4, v < 0.5 - 1.3 * abs(u), u * v > 0, abs(v) < 0.3]
        figure = np.select([poster == kind for kind in (1, 2, 3, 4)], patterns, False)
        inside, frame = (poster > 0) & (edge < 1), (poster > 0) & (edge < 1.14)

        flat = np.where(slope < 0, -EYE, CEILING - EYE) / slope  # how far to floor or ceiling
        x, y = (np.floor(origin[:, [i]] + flat * track[:, [i]]).astype(int) for i in (0, 1))
        fixed = [(250, 248, 240), (70, 55, 45), (255, 252, 246), self.floor, self.floor * 0.88]
        palette = np.concatenate([fixed, self.paint.reshape(-1, 3)])
        own = (len(fixed) + 3 * (wall * self.paint.shape[1] + panel))[:, None]
        index = np.select(
            [z < 0, z > CEILING, z < 0.1, inside, frame],
            [3 + (x + y) % 2, 2, 0, own + 1 + figure, 1],
            own,
        )
        return np.minimum(far[:, None], flat), palette[index]


def _add_box(
    box: np.ndarray,
    origin: np.ndarray,
    track: np.ndarray,
    slope: np.ndarray,
    depth: np.ndarray,
    colour: np.ndarray,
) -> None:
    """Paint a box where it is nearer than `depth`. A ray is inside once within all three ranges."""
    low, high = (box[[0, 2]] - origin) / track, (box[[1, 3]] - origin) / track
    first, last = np.minimum(low, high), np.maximum(low, high)
    enter, leave = np.maximum(first[:, 0], first[:, 1]), np.minimum(last[:, 0], last[:, 1])
    seen = np.flatnonzero((enter < leave) & (enter > 0))
    enter, leave = enter[seen, None], leave[seen, None]
    level, past = np.sort((box[4:6, None] - EYE) / slope, axis=0)
    near = np.maximum(enter, level)
    column, row = np.nonzero((near < np.minimum(leave, past)) & (near < depth[seen]))
    side = np.where(first[seen, :1] > first[seen, 1:], 0.72, 0.86)
    light = np.where(level > enter, 1.0, side)  # the top is the brightest face
    depth[seen[column], row] = near[column, row]
    colour[seen[column], row] = light[column, row, None] * box[6:]
