"""One run of the comparison, and the file that keeps its result."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from compare_credit_studies import Study
from pydantic import BaseModel

_MOST_STEPS = 400  # A policy that has collapsed to empty messages would never spend its tokens.
_HELD_OUT_SEED = 10**6


class Point(BaseModel):
    tokens: int
    calls: int
    success: float


class Result(BaseModel):
    study: Study
    flags: list[str]
    training: list[Point]
    held_out: list[Point]
    """Empty in a tuning run."""
    with_random_first: float | None
    """The trained team's success when each first message is that of another question."""
    fanouts: list[tuple[int, ...]]
    """Of each step's first tree."""
    seconds: float

    @property
    def late_success(self) -> float:
        """In training, over the second half of its tokens. Tuning goes by this, and so sees no held-out question."""
        return fmean([point.success for point in self.training if 2 * point.tokens > self.study.tokens] or [0.0])


@dataclass(frozen=True)
class Run:
    study: Study
    folder: Path
    method: str
    rate: float
    seed: int

    @property
    def file(self) -> Path:
        return (
            self.folder / f"{self.method.lower().replace(', ', '-').replace(' ', '_')}-{self.rate:g}-{self.seed}.json"
        )

    @property
    def flags(self) -> list[str]:
        return self.study.flags(self.method, self.rate, self.seed)

    def saved(self) -> Result | None:
        if not self.file.exists():
            return None
        result = Result.model_validate_json(self.file.read_bytes())
        if (result.study, result.flags) != (self.study, self.flags):
            raise SystemExit(f"{self.file} was trained with other settings; name another --output")
        return result

    def train(self) -> None:
        from compare_credit_loop import local_run, success

        study, started, seed = self.study, time.perf_counter(), _HELD_OUT_SEED + self.seed
        is_tuning = self.seed in study.tuning_seeds
        tokens = calls = 0
        training, held_out, fanouts, with_random_first = list[Point](), list[Point](), [], None
        flags = [*self.flags, "--pretrain", str((self.folder / "model").resolve()), "--max_steps", str(_MOST_STEPS)]
        with local_run(study.task, flags) as run:
            while tokens < study.tokens and len(training) < _MOST_STEPS:
                if not is_tuning and tokens * study.evaluations >= len(held_out) * study.tokens:
                    trees = run.held_out(study.episodes, seed + len(held_out) * _HELD_OUT_SEED)
                    held_out.append(Point(tokens=tokens, calls=calls, success=success(trees)))
                trees = run.step()
                tokens += sum(node.tokens for tree in trees for node in tree.nodes)
                calls += sum(tree.verifier_calls for tree in trees)
                training.append(Point(tokens=tokens, calls=calls, success=success(trees)))
                fanouts.append(trees[0].fanout)
            if not is_tuning:
                trees = run.held_out(2 * study.episodes, self.seed)
                held_out.append(Point(tokens=tokens, calls=calls, success=success(trees)))
                others = [tree.nodes[0] for tree in trees[1 : study.episodes + 1]]
                with_random_first = success(run.held_out(study.episodes, self.seed, others))
        result = Result(
            study=study,
            flags=self.flags,
            training=training,
            held_out=held_out,
            with_random_first=with_random_first,
            fanouts=fanouts,
            seconds=time.perf_counter() - started,
        )
        unfinished = self.file.with_suffix(".tmp")
        unfinished.write_text(result.model_dump_json())
        unfinished.replace(self.file)
