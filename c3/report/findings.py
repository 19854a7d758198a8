"""The troubles that a reward curve hides. Each check gives a finding, or nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from c3.report import trends
from c3.report.metrics import Metrics, window
from c3.report.run import Run

NO_SIGNAL_SHARE = 0.5
TRUNCATED_SHARE = 0.2
DISTINCT_SHARE = 0.5
SAME_ANSWER_SHARE = 0.75
FAILED_CALL_SHARE = 0.3
LIMITED_SHARE = 0.3
FEWEST_QUESTIONS = 4
SMALLEST_CHANGE = 0.02


@dataclass(frozen=True)
class Finding:
    title: str
    evidence: str
    advice: str


def find_troubles(run: Run) -> list[Finding]:
    checks = (_not_finite, _verifier_errors, _reward_up_evaluation_down, _mode_collapse, _no_signal, _truncation)
    return [finding for check in (*checks, _trends, _failed_calls, _limits) for finding in check(run)]


def checks_made(runs: Sequence[Run]) -> list[str]:
    """What a page with no findings has looked for. A short run shows no trend, and an older one lacks the metrics."""
    made = ["groups without signal", "truncation", "verifier errors", "mode collapse"]
    if any(run.metrics.points("episode/turns_mean") for run in runs):
        made += ["failed calls", "episodes that end at a limit"]
    for name, keys in (
        ("collapsing entropy", trends.ENTROPY_KEYS),
        ("the gap between engine and trainer", trends.GAP_KEYS),
        ("the length of rewarded answers", ["rewarded_length_mean"]),
        ("their likeness", ["rewarded_similarity"]),
    ):
        made += [name] if all(trends.ends(run.metrics, *keys) for run in runs) else []
    return [*made, "and reward that rises while evaluation falls"]


def early(values: list[float]) -> float:
    return fmean(values[: window(values)])


def recent(values: list[float]) -> float:
    return fmean(values[-window(values) :])


def _not_finite(run: Run) -> Iterator[Finding]:
    if run.metrics.not_finite:
        key, step = min(run.metrics.not_finite.items(), key=lambda item: item[1])
        yield Finding(
            "A metric is not finite",
            f"{key} was NaN or infinite at step {step}.",
            "The weights may be spoilt from there on. Check the learning rate and the gradient norm.",
        )


def _verifier_errors(run: Run) -> Iterator[Finding]:
    rates = run.metrics.values("verifier_error_rate")
    details: Counter[str] = sum((sample.errors for sample in run.training + run.evaluation), Counter())
    evidence = []
    if any(rates):
        steps = sum(rate > 0 for rate in rates)
        evidence.append(
            f"{steps} of {len(rates)} steps had responses that could not be judged, up to {max(rates):.1%}."
        )
    if details:
        evidence.append(f"The commonest cause in the saved rollouts: {details.most_common(1)[0][0][:200]}")
    if evidence:
        yield Finding("Verifier errors", " ".join(evidence), "Such responses get no reward. See logs/train.log.")


def _reward_up_evaluation_down(run: Run) -> Iterator[Finding]:
    metrics = run.metrics
    for suite, key in metrics.headline_evaluations().items():
        best_step, best = max(metrics.points(key), key=lambda point: point[1])
        last_step, last = metrics.points(key)[-1]
        rewards = [reward for step, reward in metrics.points("reward_mean") if best_step <= step <= last_step]
        fell = best - last > max(SMALLEST_CHANGE, _half_interval(metrics, key))
        if fell and rewards and recent(rewards) - early(rewards) > SMALLEST_CHANGE:
            yield Finding(
                "Reward rises while evaluation falls",
                f"From step {best_step} to {last_step}, training reward went from {early(rewards):.2f} to "
                f"{recent(rewards):.2f}, and {key.rpartition('/')[2]} on {suite} from {best:.2f} to {last:.2f}.",
                "The policy may be overfitting, or gaming the verifier. Read its latest rollouts.",
            )


def _half_interval(metrics: Metrics, key: str) -> float:
    low, high = metrics.values(f"{key}_low"), metrics.values(f"{key}_high")
    return (high[-1] - low[-1]) / 2 if low and high else 0.0


def _mode_collapse(run: Run) -> Iterator[Finding]:
    evidence = []
    distinct = run.metrics.values("distinct_response_rate")
    if distinct and recent(distinct) < DISTINCT_SHARE:
        evidence.append(
            f"{recent(distinct):.0%} of a prompt's responses are distinct; at the start, {early(distinct):.0%}."
        )
    for key in (key for key in run.metrics.series if key.endswith("/pcmd") and not key.startswith("eval/")):
        if recent(modes := run.metrics.values(key)) < early(modes) / 2:
            change = f"from {early(modes):.2f} to {recent(modes):.2f}"
            evidence.append(f"The diversity of correct answers, {key}, fell {change}.")
    if run.training:
        answered = list(run.training[-1].questions_by_answer.values())
        questions, same = len(set().union(*answered)), max(map(len, answered), default=0)
        if questions >= FEWEST_QUESTIONS and same >= SAME_ANSWER_SHARE * questions:
            evidence.append(f"At step {run.training[-1].step}, {same} of {questions} prompts drew the same response.")
    if evidence:
        yield Finding("Mode collapse", " ".join(evidence), "Try a higher temperature, KL penalty or entropy bonus.")


def _no_signal(run: Run) -> Iterator[Finding]:
    shares = run.metrics.values("groups_without_signal")
    if shares and recent(shares) >= NO_SIGNAL_SHARE:
        yield Finding(
            "Groups without signal",
            f"Lately, in {recent(shares):.0%} of groups every response had the same reward.",
            "Those groups teach nothing. Use prompts that the model sometimes solves, or dynamic filtering.",
        )


def _truncation(run: Run) -> Iterator[Finding]:
    shares = run.metrics.values("truncated_rate")
    if shares and recent(shares) >= TRUNCATED_SHARE:
        thinking = recent(run.metrics.values("thinking_cut_rate") or [0.0])
        yield Finding(
            "Truncation",
            f"Lately, {recent(shares):.0%} of responses were cut off at the token limit."
            + (f" {thinking:.0%} ended while thinking, with no answer." if thinking else ""),
            "They are judged unfinished. Raise rollout.max_new_tokens, or look for loops.",
        )


def _trends(run: Run) -> Iterator[Finding]:
    for title, check, advice in (
        (
            "Entropy is collapsing",
            trends.entropy_collapse,
            "Unless the task is solved, try a lower learning rate, a higher upper clip or an entropy bonus.",
        ),
        (
            "Engine and trainer drift apart",
            trends.growing_gap,
            "Updates are off-policy. Try algo.advantage.is_correction_level, a lower learning rate or less async lag.",
        ),
        (
            "Rewarded answers are much shorter",
            trends.shorter_answers,
            "Unless you reward brevity, read them: the policy may be guessing, or have found a shortcut.",
        ),
        (
            "Rewarded answers are more alike",
            trends.more_alike_answers,
            "Read them, and run c3 probe: the verifier may pay for a template.",
        ),
    ):
        if evidence := check(run.metrics):
            yield Finding(title, evidence, advice)


def _failed_calls(run: Run) -> Iterator[Finding]:
    shares = run.metrics.values("tools/failure_rate")
    if shares and recent(shares) >= FAILED_CALL_SHARE:
        yield Finding(
            "Tool calls fail",
            f"Lately, {recent(shares):.0%} of calls were bad, raised, timed out or crashed.",
            "Read their results below. A model that writes bad calls may need a worked example.",
        )


def _limits(run: Run) -> Iterator[Finding]:
    steps = [step for step, _ in run.metrics.points("episode/turns_mean")]
    for limit in ("max_turns", "max_episode_tokens", "max_len", "blocked") if steps else ():
        logged = dict(run.metrics.points(f"episode/end/{limit}"))
        if (share := recent([logged.get(step, 0.0) for step in steps])) >= LIMITED_SHARE:
            yield Finding(
                "Episodes end at a limit",
                f"Lately, {share:.0%} of episodes were ended by {limit}.",
                "Unless that is how the task ends, raise the limit or look for loops.",
            )
