"""Chooses where a run's verdicts come from, and stops the run when too many of them are errors."""

from __future__ import annotations

import itertools
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from c3.data.paths import find_path, missing_file
from c3.data.question import Question
from c3.errors import InputError
from c3.rewards.scorer import Scorer
from c3.tasks.documents import read_document
from c3.tasks.reward_settings import RewardSettings
from c3.verifiers.base import Verdict, VerifierSpec, stopping_verdict
from openrlhf.settings import Settings
from openrlhf.trainer.cluster import has_cluster, living_nodes
from openrlhf.utils.errors import StopTraining

_MOST_WORKERS = 32
_SMALLEST_WINDOW = 64
_REWARD_MODEL = "reward_model"


def cluster_scorer(args: Settings, verifiers: Sequence[VerifierSpec]) -> Scorer:
    """Verifier workers on the Ray cluster, once each verifier has loaded there."""
    from c3.rewards.ray_pool import RayScorer

    workers = args.reward.workers or max(1, min(_MOST_WORKERS, sum(node.cpus for node in living_nodes())))
    scorer = RayScorer(workers, verifier_runtime_env(args))
    scorer.preflight(verifiers)
    return scorer


def rehearse_scoring(args: Settings, questions: Iterable[Question], verifiers: Sequence[VerifierSpec]) -> list[str]:
    """For a dry run: that the servers or verifiers can judge, where the real run would use this very machine.

    Gives what it left unchecked.
    """
    from c3.rewards.pool import VerifierPool

    if args.plan_for:
        return []
    if remote := RewardSettings.of(args).remote_scorer(questions):
        remote.close()
        return []
    models = dict.fromkeys(spec.options.get("model") for spec in verifiers if spec.name == _REWARD_MODEL)
    verifiers = [spec for spec in verifiers if spec.name != _REWARD_MODEL]
    if has_cluster():
        cluster_scorer(args, verifiers).close()
    elif verifiers and not args.reward.runtime_env:
        with VerifierPool(1) as pool:
            pool.preflight(verifiers)
    return [f"the reward model {model}, as a dry run loads no weights" for model in models]


def verifier_runtime_env(args: Settings) -> dict[str, object] | None:
    if not args.reward.runtime_env:
        return None
    folder = Path(args.task).parent
    path = find_path(args.reward.runtime_env, folder)
    if path is None:
        raise missing_file(args.reward.runtime_env, folder, "reward.runtime_env")
    document = read_document(path)
    if not isinstance(document, dict):
        raise InputError("a runtime environment is a mapping, with keys such as pip and env_vars", file=path)
    return document


class ErrorWatch:
    """Looks at each new lot of verdicts, with enough earlier ones that errors in a small lot stop nothing."""

    def __init__(self, max_rate: float) -> None:
        self.max_rate = max_rate
        self._recent: deque[tuple[int, Verdict]] = deque()
        self._numbers = itertools.count()

    def add(self, verdicts: Iterable[Verdict], per_prompt: int = 1) -> None:
        """The verdicts of one prompt are neighbours."""
        fresh = [(next(self._numbers) // per_prompt, verdict) for verdict in verdicts]
        if last := stopping_verdict(verdict for _, verdict in fresh):
            raise StopTraining(last.detail)
        self._recent = deque([*self._recent, *fresh], maxlen=max(_SMALLEST_WINDOW, 2 * per_prompt))
        seen = max(fresh, list(self._recent), key=len)
        errors = [(number, verdict) for number, verdict in seen if verdict.status == "error"]
        # One bad prompt may be all that a small draw holds. It shows nothing about the verifier.
        is_one_prompt = len({number for number, _ in errors}) == 1 and self.max_rate > 0
        if len(errors) > self.max_rate * len(seen) and not is_one_prompt:
            ((cause, _),) = Counter(verdict.detail for _, verdict in errors).most_common(1)
            raise StopTraining(
                f"the verifier failed on {len(errors)} of the last {len(seen)} responses "
                f"(reward.max_error_rate is {self.max_rate:g}). The commonest cause: {cause}"
            )
