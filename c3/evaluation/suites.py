"""Evaluates suites of questions. Training and `c3 eval` both come through here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from c3.data.question import Question
from c3.evaluation.answers import Answers, append_answers, read_answers, write_answers
from c3.evaluation.episode_metrics import episode_metrics
from c3.evaluation.suite_metrics import greedy_metrics, health_metrics, sampled_metrics
from c3.mas.fanout import independent
from c3.mas.rollout import NO_SERVICES, Services, grow_trees
from c3.mas.sampler import Sampler, Sampling
from c3.mas.team import Team
from c3.rewards.scorer import Scorer
from c3.verifiers.base import Verdict


def evaluate(
    suites: Mapping[str, Sequence[Question]],
    team: Team,
    sampler: Sampler,
    scorer: Scorer,
    *,
    sampling: Sampling,
    services: Services = NO_SERVICES,
    n: int = 1,
    seed: int = 0,
    answers: Path | None = None,
    resume: bool = False,
    batch_size: int = 256,
    progress: Callable[[int, int], None] | None = None,
    on_errors: Callable[[list[Verdict]], None] | None = None,
) -> dict[str, float]:
    """Metrics under the keys `eval/<suite>/<metric>`.

    Each question gets one greedy episode and, if `n` is above 1, `n` more at `sampling`. Trees are saved to `answers`
    after every `batch_size` questions. With `resume`, those already there are kept, unless a verifier failed on them;
    the caller must know that they come from the same model and settings. `progress` gets trees done and in all.
    `on_errors` gets each batch's `error` verdicts, once its trees are saved.
    """
    questions = {question.id: question for suite in suites.values() for question in suite}
    modes = {"greedy": (1, Sampling(sampling.max_new_tokens, temperature=0.0))}
    if n > 1:
        modes["sampled"] = (n, replace(sampling, log_probs=False))

    done: Answers = {}
    if answers is not None:
        if resume and answers.exists():
            done = {key: tree for key, tree in read_answers(answers, questions).items() if None not in tree.rewards}
        write_answers(answers, done)

    for mode, (episodes, mode_sampling) in modes.items():
        missing = [question for question in questions.values() if (mode, question.id) not in done]
        for start in range(0, len(missing), batch_size):
            if progress is not None:
                progress(len(done), len(questions) * len(modes))
            batch, fanout = missing[start : start + batch_size], independent(episodes, len(team.roles))
            trees = grow_trees(batch, team, fanout, sampler, scorer, mode_sampling, seed, services)
            fresh = {(mode, tree.question.id): tree for tree in trees}
            done |= fresh
            if answers is not None:
                append_answers(answers, fresh)
            if on_errors and (errors := [one for tree in trees for one in tree.verdicts if one.status == "error"]):
                on_errors(errors)

    metrics: dict[str, float] = {}
    for name, suite in suites.items():
        greedy = [done["greedy", question.id] for question in suite]
        sampled = [done["sampled", question.id] for question in suite if n > 1]
        figures = greedy_metrics(greedy) | sampled_metrics(sampled, n) | health_metrics(greedy, sampled)
        figures |= episode_metrics(greedy) if team.is_multi_turn else {}
        metrics |= {f"eval/{name}/{key}": value for key, value in figures.items()}
    return metrics
