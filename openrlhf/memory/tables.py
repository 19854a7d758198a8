"""An estimate in words and tables."""

from __future__ import annotations

from collections import Counter

from openrlhf.memory.estimate import GPU_LIMIT, Place
from openrlhf.memory.layout import FIT_CRITIC, PHASES
from openrlhf.memory.machines import GIB

_NAMED_PARTS = 6
_ACTIVITIES = {
    "generate": "generating",
    "score": "scoring",
    "critic": "training the critic",
    "train": "training",
    "sync": "syncing weights",
    "save": "saving",
}


def summary(place: Place) -> str:
    needs = "needs" if len(place.indices) == 1 else "each need"
    text = f"{_title(place)} {needs} {place.peak / GIB:.1f} GiB while {_ACTIVITIES[place.peak_phase]}"
    if place.capacity is None:
        return text
    usable = f", of which {GPU_LIMIT * place.capacity / GIB:.1f} are usable" if place.is_gpu and not place.fits else ""
    return f"{text}, {place.load:.0%} of {place.capacity / GIB:.1f} GiB{usable}"


def largest_parts(place: Place) -> str:
    sizes = _sizes(place, place.peak_phase)
    named = sizes.most_common(_NAMED_PARTS)
    rest = sizes.total() - sum(size for _, size in named)
    return ", ".join(f"{name} {size / GIB:.1f}" for name, size in [*named, ("the rest", rest)] if size)


def table(place: Place) -> list[str]:
    """A row for each part, and a column for each phase."""
    trains_critic = any(part.phases == (FIT_CRITIC,) for part in place.parts)
    columns = {phase: _sizes(place, phase) for phase in PHASES if phase != FIT_CRITIC or trains_critic}
    names = dict.fromkeys(part.name for part in sorted(place.parts, key=lambda part: not part.is_tensors))
    rows = [("GiB", list(columns))]
    rows += [(name, [_cell(sizes[name]) for sizes in columns.values()]) for name in names]
    rows += [("total", [_cell(sizes.total()) for sizes in columns.values()])]
    width = max(len(label) for label, _ in rows)
    return [summary(place), *(f"  {label:<{width}}{''.join(f'{cell:>10}' for cell in cells)}" for label, cells in rows)]


def _sizes(place: Place, phase: str) -> Counter[str]:
    sizes: Counter[str] = Counter()
    for part in place.parts:
        if phase in part.phases:
            sizes[part.name] += part.bytes
    return sizes


def _cell(size: int) -> str:
    return f"{size / GIB:.1f}" if size else "-"


def _title(place: Place) -> str:
    kind, (first, *others) = "GPU" if place.is_gpu else "Node", place.indices
    if not others:
        return f"{kind} {first}"
    is_run = len(others) > 1 and others[-1] - first == len(others)
    return f"{kind}s {first} to {others[-1]}" if is_run else f"{kind}s {', '.join(map(str, place.indices))}"
