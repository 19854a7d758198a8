"""Our verifiers in verl's calling convention, for its setting `custom_reward_function`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from c3.data.columns import clean_row
from c3.data.published import Row
from c3.data.routing import AUTO, by_source, fill_auto, refuse_misfit, verifier_made_for
from c3.errors import InputError, ProviderError
from c3.rewards.scorer import ScoreRequest
from c3.rewards.trl import shared_pool
from c3.verifiers.registry import build_verifier, parse_verifiers
from c3.verifiers.thinking import with_thinking_opened

__all__ = ["compute_score"]


def compute_score(
    data_source: str,
    solution_str: str,
    ground_truth: object,
    extra_info: Mapping[str, object] | None = None,
    *,
    verifier: object = None,
    data_sources: Mapping[str, object] | None = None,
    thinking_opened: bool = False,
    workers: int | None = None,
    **unused: object,
) -> dict[str, float]:
    """`score` is the reward, and `acc` is 1 for a correct response. The keywords are verl's `reward_kwargs`.

    verl has no way to leave a sample out, so a fault of ours raises `ProviderError` and a bad row `InputError`.
    """
    truth = {"ground_truth": _plain(ground_truth)}
    row: Row = {"data_source": str(data_source), "reward_model": truth}
    question = (extra_info or {}).get("question")
    row = clean_row({**row, **({"question": question} if isinstance(question, str) else {})}, {}, ())
    try:
        specs, mapped = parse_verifiers(_plain(verifier) or AUTO), _plain(by_source(data_sources or {}, row))
        if any(spec.name == AUTO for spec in specs):
            specs = fill_auto(specs, parse_verifiers(mapped or verifier_made_for(row)))
        elif mapped:
            specs = parse_verifiers(mapped)
        else:
            refuse_misfit(row, specs)
        for spec in specs:
            build_verifier(spec).check(row)
    except InputError as error:
        raise error.at("compute_score") from None
    prompt = with_thinking_opened("") if thinking_opened else ""
    (verdict,) = shared_pool(workers).score([ScoreRequest(specs, row, solution_str, prompt)])
    if verdict.reward is None:
        raise ProviderError(f"no reward for a row of '{data_source}': {verdict.detail}")
    return {"score": verdict.reward, "acc": float(verdict.status == "correct")}


def _plain(value: object) -> object:
    """verl hands over NumPy's arrays and OmegaConf's containers."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    return [_plain(item) for item in value] if isinstance(value, Sequence) and not isinstance(value, str) else value
