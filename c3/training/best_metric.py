"""What can be told of `ckpt.best_metric_key` before any model loads. The first evaluation checks the rest."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection

from c3.errors import InputError, nearest
from openrlhf.settings import Settings

_FIELD = "ckpt.best_metric_key"
_USUAL = ("accuracy", "reward_mean", "sampled_reward_mean", "response_length_mean", "truncated_rate")


def check_best_metric(args: Settings, suites: Collection[str], has_all_suites: bool) -> list[str]:
    """It returns warnings. A plugin may evaluate anything under any name."""
    key, samples = args.ckpt.best_metric_key, args.eval.n_samples_per_prompt
    if key in ("", "none"):
        return []
    if has_all_suites and not args.plugin:
        if not suites:
            raise InputError("the task has no eval suite to choose the best checkpoint by", field=_FIELD)
        hint = nearest(key, [f"eval/{suite}/{metric}" for suite in suites for metric in _USUAL])
        prefixes = [prefix for suite in suites if key.startswith(prefix := f"eval/{suite}/")]
        if not prefixes:
            raise InputError(
                f"expected eval/SUITE/METRIC, with a suite among {', '.join(suites)}. {hint}", field=_FIELD
            )
        metric = key.removeprefix(max(prefixes, key=len))
        if (k := re.fullmatch(r"pass@(\d+)", metric)) and samples < (needed := max(int(k[1]), 2)):
            raise InputError(f"{metric} needs eval.n_samples_per_prompt of at least {needed}", field=_FIELD)
        # A verifier may declare any metric, so only a slip in one of ours is certain.
        if not any(usual in metric for usual in _USUAL) and difflib.get_close_matches(metric, _USUAL, cutoff=0.85):
            raise InputError(f"there is no metric '{metric}'. {hint}", field=_FIELD)
    return [] if args.eval.steps > 0 else [f"{_FIELD} has only the last step to choose from; set eval.steps"]
