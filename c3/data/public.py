"""The public data sets that the shipped tasks name, and where `c3 data fetch` puts them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

from c3.data.arrow_rows import hub_rows
from c3.verifiers.base import Row
from c3.verifiers.modebench_tasks import load_split, split_names


@dataclass(frozen=True)
class ReducedSplit:
    """A split without the rows whose `task_id` is in a split of another set."""

    split: str
    other_hub_id: str
    other_split: str


@dataclass(frozen=True)
class PublicSet:
    credit: str
    hub_id: str
    files: Mapping[str, str]
    """For each split on the Hub, its file. The names are those that the C3 paper's task files expect."""
    config: str | None = None
    reduced_splits: Mapping[str, ReducedSplit] = field(default_factory=dict)
    """Splits of our own, which a task names as it does the Hub's."""


PUBLIC_SETS = {
    "ifeval": PublicSet("IFEval, Zhou et al.", "google/IFEval", {"train": "IFEval/prompts.jsonl"}),
    "gsm8k": PublicSet(
        "GSM8K, Cobbe et al.", "openai/gsm8k", {"train": "GSM8K/train.jsonl", "test": "GSM8K/test.jsonl"}, "main"
    ),
    "math": PublicSet("MATH, Hendrycks et al.", "DigitalLearningGmbH/MATH-lighteval", {"train": "MATH/train.jsonl"}),
    "math500": PublicSet("MATH, OpenAI's 500 test problems", "HuggingFaceH4/MATH-500", {"test": "MATH500/test.jsonl"}),
    "cmath": PublicSet(
        "CMATH, Wei et al.", "weitianwen/cmath", {"validation": "CMATH/train.jsonl", "test": "CMATH/test.jsonl"}
    ),
    "mbpp": PublicSet(
        "MBPP, Austin et al.",
        "google-research-datasets/mbpp",
        {"train": "MBPP/train.jsonl", "test": "MBPP/test.jsonl"},
        "full",
        # MBPP+ draws on all of MBPP's splits, and rewords many of its problems.
        {"train_without_plus": ReducedSplit("train", "evalplus/mbppplus", "test")},
    ),
    "mbpp_plus": PublicSet("MBPP+, Liu et al.", "evalplus/mbppplus", {"test": "MBPP_PLUS/test.jsonl"}),
}


def downloads() -> dict[str, dict[str, Callable[[], Iterable[Row]]]]:
    """For each name that can be fetched, its files and the function that downloads the rows of each."""
    files: dict[str, dict[str, Callable[[], Iterable[Row]]]] = {"modebench": {}}
    for name, public in PUBLIC_SETS.items():
        options = {"name": public.config}
        files[name] = {file: partial(hub_rows, public.hub_id, split, options) for split, file in public.files.items()}
    for name in split_names():
        splits = ("eval",) if name.endswith("_unique_answer") else ("train", "eval")
        files[name] = {f"ModeBench/{name}/{split}.jsonl": partial(load_split, name, split) for split in splits}
        files["modebench"] |= files[name]
    return files


def public_set(hub_id: str) -> PublicSet | None:
    return next((public for public in PUBLIC_SETS.values() if public.hub_id == hub_id), None)


def fetch_hint(path: str) -> str:
    """How to get a missing file, if it is one of ours."""
    for name, public in PUBLIC_SETS.items():
        if any(path.endswith(file) for file in public.files.values()):
            return f"; 'c3 data fetch {name}' downloads it"
    return ""
