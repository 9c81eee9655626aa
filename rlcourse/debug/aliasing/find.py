"""Finds arrays that share memory, so that writing to one changes the other."""

from collections.abc import Iterable

from rlcourse.debug.aliasing.intent import Parts
from rlcourse.debug.aliasing.memory import Alias, shared
from rlcourse.debug.report import Report

MAX_ROWS = 20


class Aliases(list[Alias]):
    """A list of aliases that prints as a table and a verdict."""

    def __init__(self, aliases: Iterable[Alias] = (), checked: bool = True) -> None:
        super().__init__(aliases)
        self._checked = checked

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()

    def _report(self) -> Report:
        if not self._checked:
            return Report("There are no arrays to compare.", checked=False)
        if not self:
            return Report("No memory is shared.")
        pairs = "1 pair shares" if len(self) == 1 else f"{len(self)} pairs share"
        shown = f" (the first {MAX_ROWS} are shown)" if len(self) > MAX_ROWS else ""
        return _Shared(
            f"{pairs} memory{shown}: writing to one part in place changes the other. "
            "Unless you mean that, store a copy: tensor.detach().clone() or array.copy().",
            rows=tuple(alias._asdict() for alias in self[:MAX_ROWS]),
        )


class _Shared(Report):
    @property
    def verdict(self) -> str:
        # Neither "Fine" nor "Bug found": tied weights share memory on purpose.
        return f"Aliased. {self.summary}"


def find_aliases(a: object, b: object = ...) -> Aliases:
    """The parts of `a` that share memory with parts of `b`; without `b`, with each other.

    Both may be tensors, NumPy arrays, modules, optimizers or anything that holds them. No
    values are read, so GPU tensors stay where they are. Every part that shares memory is
    named, but repeats of one array are paired only with the first occurrence of their partner.
    Two constants, such as a space's bounds, are no pair. Nor, within one argument, are a weight
    and its optimizer's reference to it.

    Returns:
        A list of records with the paths `.a` and `.b`, empty if nothing is shared.
    """
    sides = [Parts(a, "a")] if b is ... else [Parts(a, "a"), Parts(b, "b")]
    left, right = sides[0], sides[-1]
    found = shared(left.without_references()) if b is ... else shared(left.arrays, right.arrays)
    return Aliases(
        (x for x in found if not (left.is_constant(x.a) and right.is_constant(x.b))),
        checked=bool(left.arrays and right.arrays),
    )
