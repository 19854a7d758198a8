"""Evaluation outside training: picks the questions and the model, and keeps the answers in a folder."""

from __future__ import annotations

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from c3.data.question import Question
from c3.environments.base import Environments
from c3.errors import InputError, ProviderError
from c3.evaluation import folder
from c3.evaluation.endpoint import EndpointSampler, Quirks
from c3.evaluation.endpoint_url import chat_url, public_url
from c3.evaluation.models import find_models, load_sampler, load_tokenizer, shortest_context
from c3.evaluation.suites import evaluate
from c3.mas.prompts import tokens_needed
from c3.mas.rollout import Services
from c3.mas.sampler import Sampler, Sampling, TokenSampler
from c3.mas.team import Team
from c3.mas.tree import REFUSED
from c3.rewards.scorer import Scorer
from c3.verifiers.base import Verdict, stopping_verdict
from openrlhf.cluster.device import default_dtype_name
from openrlhf.run_folder.provenance import model_revision

Suites = Mapping[str, Sequence[Question]]


class LocalModel:
    """A Hub id or a folder. The tokenizer loads at once; the weights wait until all else is checked."""

    def __init__(self, name: str, team: Team, max_len: int, dtype: str | None, trust_remote_code: bool) -> None:
        self.name, self._team, self._max_len, self._trusted = name, team, max_len, trust_remote_code
        self._models = find_models(name, [role.name for role in team.trained], trust_remote_code)
        own_template = [role.name for role in team.trained if role.chat and role.chat.template]
        self._tokenizer = load_tokenizer(self._models, trust_remote_code, own_template)
        self._dtype = dtype or default_dtype_name()
        self._room = min(max_len, shortest_context(self._models, trust_remote_code) or max_len)
        if self._room < max_len:
            print(f"note: max_len is {max_len}, but the model's context of {self._room} is the limit", file=sys.stderr)

    def identity(self) -> dict[str, Any]:
        """A folder is known by its content, so it may move; a Hub model by its id and commit."""
        models = {
            f"model of {role}": f"{'' if os.path.isdir(name) else name + '@'}{model_revision(name)}"
            for role, name in self._models.items()
        }
        return {**models, "max_len": self._max_len, "dtype": self._dtype}

    def fits(self, question: Question, sampling: Sampling, environments: Environments | None) -> bool:
        sampler = TokenSampler(self._tokenizer, {}, self._room)
        return tokens_needed(question, self._team, sampler, sampling, environments) <= self._room

    def sampler(self, stack: ExitStack) -> TokenSampler:
        return load_sampler(self._models, self._tokenizer, self._room, self._dtype, self._trusted)


class ServedModel:
    """A model behind an OpenAI-compatible endpoint."""

    def __init__(
        self, name: str, team: Team, url: str, api_key: str | None, concurrency: int, quirks: Quirks | None = None
    ) -> None:
        self._quirks = quirks or Quirks()
        self.name, self._url, self._api_key, self._concurrency = name, chat_url(url), api_key, concurrency
        self._models = {role.name: name.replace("{role}", role.name) for role in team.trained}

    def identity(self) -> dict[str, Any]:
        models = {f"model of {role}": name for role, name in self._models.items()}
        return {"endpoint": public_url(self._url), **models, **folder.recorded(self._quirks)}

    def fits(self, question: Question, sampling: Sampling, environments: Environments | None) -> bool:
        return True

    def sampler(self, stack: ExitStack) -> Sampler:
        sampler = EndpointSampler(
            self._url, self._models, api_key=self._api_key, concurrency=self._concurrency, quirks=self._quirks
        )
        return stack.enter_context(closing(sampler))


@dataclass(frozen=True)
class Evaluation:
    task_name: str
    suites: Suites
    team: Team
    model: LocalModel | ServedModel
    sampling: Sampling
    n: int
    seed: int
    environment: Mapping[str, object]
    """What decides the replies of tools and environments. Empty without any."""

    def settings(self) -> dict[str, Any]:
        """All that decides the answers and their verdicts."""
        suites = {
            f"suite {name}": folder.digest([folder.recorded(question) for question in questions])[:16]
            for name, questions in self.suites.items()
        }
        sampled = {key: getattr(self.sampling, key) for key in ("temperature", "top_p", "top_k")} | {"seed": self.seed}
        return {
            **self.model.identity(),
            "team": folder.digest(folder.recorded(self.team))[:16],
            **suites,
            **({"environment": folder.digest(self.environment)[:16]} if self.environment else {}),
            "max_new_tokens": self.sampling.max_new_tokens,
            "n": self.n,
            **(sampled if self.n > 1 else {}),
        }

    def default_folder(self) -> Path:
        """The same for the same settings, so that a repeated command resumes."""
        label = re.sub(r"[^\w.-]+", "_", f"{self.task_name}-{Path(self.model.name).name}")
        return Path("evals") / f"{label}-{folder.digest(self.settings())[:8]}"

    def run(
        self, output: Path, scorer: Scorer, services: Services, batch_size: int, progress: Callable[[int, int], None]
    ) -> dict[str, float]:
        """The metrics, which are also saved. Questions that are too long are left out, and counted."""
        fitting = {
            name: [
                question
                for question in suite
                if self.model.fits(question, self.sampling, services.environments)
                and services.fit(question, self.team, self.sampling)
            ]
            for name, suite in self.suites.items()
        }
        if not any(fitting.values()):
            raise InputError("no question leaves room for its response; raise --max-len or lower --max-new-tokens")
        with folder.claimed(output, self.settings()), ExitStack() as stack:
            metrics = evaluate(
                fitting,
                self.team,
                self.model.sampler(stack),
                scorer,
                sampling=self.sampling,
                services=services,
                n=self.n,
                seed=self.seed,
                answers=output / folder.ANSWERS,
                resume=True,
                batch_size=batch_size,
                progress=progress,
                on_errors=_report_errors,
            )
            for name, suite in self.suites.items():
                metrics[f"eval/{name}/too_long"] = (
                    metrics.get(f"eval/{name}/too_long", 0) + len(suite) - len(fitting[name])
                )
                if isinstance(self.model, ServedModel):
                    metrics.setdefault(f"eval/{name}/blocked", 0)
            folder.write_versioned(output / "metrics.json", {"model": self.model.name, "metrics": metrics})
        return metrics


def _report_errors(errors: list[Verdict]) -> None:
    if last := stopping_verdict(errors):
        raise ProviderError(f"{last.detail}. The answers so far are saved, and the same command goes on from them.")
    for cause, count in Counter(verdict.detail for verdict in errors if REFUSED not in verdict.info).most_common(1):
        print(f"warning: no verdict for {count} answers: {cause}", file=sys.stderr)
