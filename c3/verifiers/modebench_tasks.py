"""ModeBench rows: its frozen splits, and seeded problems of our own that need no download."""

from __future__ import annotations

import itertools
import json
import os
import random
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from c3.errors import InputError, nearest
from c3.install import require
from c3.verifiers.modebench import DOMAINS

Problem = tuple[str, dict[str, object]]
_DRAWS_WITHOUT_NEWS = 5000


def split_names() -> list[str]:
    """The frozen configurations, such as `level1_countdown`."""
    return [*(f"level{n}_{domain}" for n in range(1, 6) for domain in DOMAINS), "level1_graph_coloring_unique_answer"]


def load_split(
    config: str, split: str = "eval", data_root: str | os.PathLike[str] | None = None, offline: bool = False
) -> list[dict[str, object]]:
    """A frozen split, checked by its hash. It is read from `data_root`, or else downloaded once into a cache."""
    from modebench.api import Split, load_tasks

    if config not in split_names():
        raise InputError(f"ModeBench has no configuration '{config}'. {nearest(config, split_names())}")
    require(f"reading ModeBench's {config}", "data", "datasets")
    folder = None if data_root is None else Path(data_root)
    if folder and (folder / "data" / "manifest.json").is_file():
        folder /= "data"
    split_name = cast("Split", "eval" if split == "test" else split)
    try:
        tasks = list(load_tasks(config, split_name, data_root=folder, offline=offline))
    except (ValueError, OSError) as error:
        raise InputError(f"cannot load ModeBench's {config}/{split}: {error}", file=data_root) from None
    return [_row(task.id, task.domain, task.level, (task.problem, dict(task.answer))) for task in tasks]


def generate(domain: str, count: int, seed: int = 0, split: str = "train") -> list[dict[str, object]]:
    """Distinct problems with two or more solution modes. Whatever the seeds, `train` shares none with other splits."""
    if domain not in GENERATORS:
        raise InputError(f"there is no generator for '{domain}'. {nearest(domain, GENERATORS)}")
    draws = random.Random(f"{domain} {split} {seed}")
    problems: dict[str, Problem] = {}
    barren = 0
    while len(problems) < count:
        problem = GENERATORS[domain](draws)
        barren += 1
        if problem is not None:
            identity = json.dumps(problem[1])
            is_held_out = zlib.crc32(identity.encode()) % 5 == 0
            if is_held_out == (split != "train") and identity not in problems:
                problems[identity], barren = problem, 0
        if barren > _DRAWS_WITHOUT_NEWS:
            raise InputError(
                f"{domain} has about {len(problems)} distinct {split} problems, not {count}", field="count"
            )
    return [_row(f"{domain}/{split}/{seed}/{index}", domain, 1, one) for index, one in enumerate(problems.values())]


def _row(name: str, domain: str, level: int, problem: Problem) -> dict[str, object]:
    text, answer = problem
    return {"id": name, "verifier": "modebench", "domain": domain, "level": level, "problem": text, "answer": answer}


def _python_factors(draws: random.Random) -> Problem | None:
    cases = sorted({draws.choice((2, 2, 3, 3, 5, 7)) * draws.randint(2, 28) for _ in range(draws.randint(2, 4))})
    if len(cases) < 2 or all(sum(n % d == 0 for d in range(2, n)) < 2 for n in cases):
        return None
    text = (
        f"For each n in {cases}, a function must return a divisor of n other than 1 and n. Write it as one Python "
        "expression of the form lambda n: EXPR. EXPR may hold n, whole numbers, + - * // %, comparisons, and, or, not "
        "and if-else, but no calls. Reply with the lambda alone, inside \\boxed{}."
    )
    return text, {"verifier": "python_factor_function", "python_version": "factor-v1", "cases": cases}


def _countdown(draws: random.Random) -> Problem | None:
    numbers = sorted(draws.sample(range(1, 31), 3))
    ways: dict[int, set[tuple[str, ...]]] = {}
    for a, b, c in itertools.permutations(numbers):
        for inner_name, inner in _combinations(a, b):
            for outer_name, value in _combinations(inner, c):
                ways.setdefault(value, set()).add((inner_name, outer_name, str(c)))
    targets = sorted(value for value, found in ways.items() if len(found) > 1 and 0 < value <= 200)
    if not targets:
        return None
    target = draws.choice(targets)
    text = (
        f"Reach {target} from the numbers {numbers}, each used once, with + - * / and parentheses. "
        "Reply with the expression alone, inside \\boxed{}."
    )
    return text, {"verifier": "countdown", "numbers": numbers, "target": target}


def _combinations(a: int, b: int) -> Iterator[tuple[str, int]]:
    large, small = max(a, b), min(a, b)
    yield from (("+", a + b), ("*", a * b), ("-", large - small))
    if small and large % small == 0:
        yield "/", large // small


def _graph_coloring(draws: random.Random) -> Problem | None:
    size = draws.randint(4, 6)
    pairs = list(itertools.combinations(range(1, size + 1), 2))
    edges = sorted(draws.sample(pairs, draws.randint(size - 1, size + 1)))
    blanks = draws.sample(range(size), 3)
    shown = [None if vertex in blanks else draws.randint(1, 3) for vertex in range(size)]
    colorings = itertools.product(*((1, 2, 3) if color is None else (color,) for color in shown))
    if sum(all(colors[a - 1] != colors[b - 1] for a, b in edges) for colors in colorings) < 2:
        return None
    text = (
        f"A graph has the vertices 1 to {size} and the edges {', '.join(f'{a}-{b}' for a, b in edges)}. The two ends "
        "of an edge need different colors, out of 1, 2 and 3. In vertex order, the colors so far are "
        f"{''.join(str(color or '?') for color in shown)}. Reply with the 3 digits that replace the question marks, "
        "in order and with nothing else, inside \\boxed{}."
    )
    return text, {"verifier": "graph_coloring", "n": size, "edges": list(map(list, edges)), "partial_colors": shown}


GENERATORS: dict[str, Callable[[random.Random], Problem | None]] = {
    "python_factors": _python_factors,
    "countdown": _countdown,
    "graph_coloring": _graph_coloring,
}
