"""From the draws of a gradient estimator to a verdict on their mean."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from rlcourse._system.words import listed
from rlcourse.debug.report import Finding, Report
from rlcourse.debug.sampling import mean_and_margin

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FALSE_ALARM = 0.001  # for a whole check, however many components it has
MAX_ROWS = 12
Shapes = dict[str, tuple[int, ...]]

_MEANINGS = {
    "grad-cut": "No gradient reaches {names}, whose exact gradient is not zero. Look for "
    ".detach(), torch.no_grad(), or .sample() where the loss needs .rsample().",
    "zero-mean": "The mean gradient of {names} cannot be told from zero, and the exact one can: "
    "steps along it only drift. Look for a log-probability and an advantage from two different "
    "draws, or a log-probability of an .rsample() that was not detached.",
    "flipped": "The mean gradient of {names} is the exact one with the wrong sign. A loss is "
    "minimised, so it is minus the return; `exact` is the gradient of that loss.",
    "scaled": "The mean gradient of {names} is {factor:.3g} times the exact one. Look for a sum "
    "in place of a mean, a missing constant, or standardised advantages.",
    "biased": "The mean gradient of {names} is not the exact one: {worst}. Look for a missing "
    "term, a weight that was not detached, or a baseline that depends on the action.",
}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class EstimatorCheck(Report):
    """A `Report` with the numbers behind it. The P components are the parameters, flattened.

    Attributes:
        samples: [draws, P], the gradient of each call of the loss.
        deviation: [P], the standard deviation of one draw.
        margin: [P]. The true means are all within this of `mean`, but for a false alarm.
        shown: The components in the table: all, or the furthest from exact and the largest.
    """

    shapes: Shapes
    samples: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    standard_error: np.ndarray
    exact: np.ndarray
    z: np.ndarray
    margin: np.ndarray
    shown: dict[str, int]

    def plot(self) -> "Figure":
        """The draws, their mean and the exact gradient, for the first components of the table."""
        from rlcourse.debug.estimators.figure import estimators_figure

        return estimators_figure({"": self})


@np.errstate(all="ignore")  # a NaN among the samples is a finding
def judge(
    samples: np.ndarray,
    exact: np.ndarray,
    shapes: Shapes,
    reached: np.ndarray,
    tolerance: float,
    epsilon: float,
) -> EstimatorCheck:
    """samples: [draws, P]; exact: [P]; reached: [tensors]; epsilon: of the coarsest dtype."""
    draws, size = samples.shape
    edges = np.cumsum([0, *map(math.prod, shapes.values())])
    spans = dict(zip(shapes, itertools.starmap(slice, itertools.pairwise(edges)), strict=True))
    # Bonferroni's split, over the components and over the tests along the exact gradient.
    miss = FALSE_ALARM / (size + len(shapes) + 1)
    blocks = [mean_and_margin(samples[:, i : i + 4096], miss) for i in range(0, size, 4096)]
    mean, deviation, margin = map(np.concatenate, zip(*blocks, strict=True))
    jump = np.maximum(samples.max(axis=0) - mean, mean - samples.min(axis=0))

    largest = np.abs(exact).max()
    tiny = 8 * epsilon * max(1, largest)
    scale = np.empty(size)
    for span in spans.values():
        own = np.abs(exact[span]).max()
        scale[span] = own if own > tiny else largest
        # A rare action may never be drawn, and then its component looks certain. Leave room for
        # an unseen draw as large as any seen in this tensor.
        margin[span] = np.maximum(margin[span], jump[span].max() * math.log(1 / miss) / draws)
    rounding = tiny + 1e-3 * scale  # enough for an exact gradient typed with four digits
    margin += rounding
    gap = np.abs(mean - exact)
    error = deviation / math.sqrt(draws)
    z = np.where((deviation <= tiny) & (gap <= rounding), 0, (mean - exact) / error)

    evidence = _Evidence(samples, exact, mean, margin, shapes, miss, tiny, 1e-3 + 8 * epsilon)
    cut = [name for name, connected in zip(spans, reached, strict=True) if not connected]
    findings = list(_findings(evidence, spans, cut))
    vague = [n for n, s in spans.items() if (gap[s] + margin[s] > tolerance * scale[s]).any()]
    summary = f"Compared the mean of {draws:,} draws with the exact gradient, in {size:,} "
    summary += f"component(s), at a false-alarm rate of {FALSE_ALARM:.1%}."
    checked = bool(findings) or (largest > tiny and not vague)
    if not findings and largest <= tiny:
        summary += (
            f" The mean is within {(gap + margin).max():.2g} of the exact gradient, but that is "
            "zero, which a dead estimator gives too. Check at a point where it is not."
        )
    elif not findings and vague:
        summary += (
            f" The noise in {listed(vague)} could hide an error of over {tolerance:.0%}. Use a "
            "larger batch inside the loss, or more draws."
        )
    elif not findings:
        summary += f" Any error is under {((gap + margin) / scale).max():.1%} of the largest"
        summary += " exact component in its tensor."

    order = np.arange(size)
    if size > MAX_ROWS:
        wrong = np.where(gap <= margin, 0, np.nan_to_num(gap / margin, nan=np.inf))
        order = np.lexsort((-np.abs(exact), -wrong))[:MAX_ROWS]
        summary += f" The table has {MAX_ROWS} components: the most wrong, then the largest."
    shown = {_label(shapes, int(i)): int(i) for i in order}
    columns = {
        "mean": mean,
        "deviation": deviation,
        "standard_error": error,
        "exact": exact,
        "z": z,
    }
    rows: tuple[dict[str, object], ...] = tuple(
        {"component": name} | {key.replace("_", " "): float(c[i]) for key, c in columns.items()}
        for name, i in shown.items()
    )
    return EstimatorCheck(
        summary,
        tuple(findings),
        rows,
        bool(checked),
        shapes=shapes,
        samples=samples,
        margin=margin,
        shown=shown,
        **columns,
    )


@dataclass
class _Evidence:
    samples: np.ndarray
    exact: np.ndarray
    mean: np.ndarray
    margin: np.ndarray
    shapes: Shapes
    miss: float
    tiny: float  # a gradient that is only rounding
    slack: float  # the same for a ratio

    def diagnose(self, span: slice) -> tuple[str | None, float]:
        """How these components are wrong, if they are, and the best fit of mean = k * exact."""
        exact, mean, margin = self.exact[span], self.mean[span], self.margin[span]

        def fits(k: float, doubt: float = 0) -> bool:
            return bool((np.abs(mean - k * exact) <= margin + doubt * np.abs(exact)).all())

        if np.abs(exact).max() <= self.tiny:
            return (None if fits(1) else "biased"), math.nan
        # Along the exact gradient, errors too small to see in any one component add up.
        direction = (exact / (exact @ exact)).astype(self.samples.dtype)
        along = self.samples[:, span] @ direction[:, None]
        k, _, doubt = (float(x[0]) for x in mean_and_margin(along, self.miss))
        doubt += self.slack + self.tiny * float(np.abs(direction).sum())
        if abs(k - 1) <= doubt:
            return (None if fits(1) else "biased"), k
        if doubt < 0.5:
            for kind, factor in (("zero-mean", 0), ("flipped", -1)):
                if abs(k - factor) <= doubt and fits(factor):
                    return kind, k
        # One number is always some multiple of another, so it takes two to show a factor.
        several = (np.abs(k * exact) > margin).sum() > 1
        return ("scaled" if several and fits(k, doubt) else "biased"), k

    def worst(self, spans: list[slice], k: float) -> str:
        inside = np.concatenate([np.arange(len(self.mean))[span] for span in spans])
        excess = (np.abs(self.mean - self.exact) / self.margin)[inside]
        if excess.max() <= 1:
            return f"along the exact gradient, it is {k:.3g} times as long"
        i = int(inside[excess.argmax()])
        return (
            f"{_label(self.shapes, i)} is {self.mean[i]:.4g} ± {self.margin[i]:.2g}, and should "
            f"be {self.exact[i]:.4g}"
        )


def _findings(evidence: _Evidence, spans: dict[str, slice], cut: list[str]) -> Iterator[Finding]:
    if broken := [name for name, s in spans.items() if not np.isfinite(evidence.margin[s]).all()]:
        count = (~np.isfinite(evidence.samples)).any(axis=1).sum()
        yield Finding(
            "non-finite",
            f"The gradient of {listed(broken)} holds a NaN or an infinity in {count} draw(s). "
            "Look for the log or the root of zero, or a division by it.",
        )
        return
    whole, factor = evidence.diagnose(slice(None))
    each = {name: evidence.diagnose(span) for name, span in spans.items()}
    each = {n: ("grad-cut" if n in cut else kind, k) for n, (kind, k) in each.items() if kind}
    # One pattern that fits all the parameters says more than a list of separate faults.
    if whole and (not each or (whole != "biased" and not set(cut) & set(each))):
        each = dict.fromkeys(spans, (whole, factor))
    same = bool((evidence.samples == evidence.samples[0]).all()) and evidence.samples[0].any()
    groups: dict[tuple[str, str], list[str]] = {}
    for name, (kind, k) in each.items():
        groups.setdefault((str(kind), f"{k:.2g}" if kind == "scaled" else ""), []).append(name)
    for (kind, _), names in groups.items():
        k = each[names[0]][1]
        worst = evidence.worst([spans[name] for name in names], k)
        message = _MEANINGS[kind].format(names=listed(names), factor=k, worst=worst)
        if same and kind != "grad-cut":
            message += " Every draw was the same: if the loss samples, do so inside the function."
        yield Finding(kind, message)


def _label(shapes: Shapes, index: int) -> str:
    """A flat component's name, as in "actor.weight[2, 0]"."""
    for name, shape in shapes.items():
        if index < (size := math.prod(shape)):
            return name if size == 1 else f"{name}{list(map(int, np.unravel_index(index, shape)))}"
        index -= size
    raise IndexError(index)
