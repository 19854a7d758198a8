"""Each recipe's loss twice over: written out from its paper's formula, and by TRL's own trainers."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, pstdev, stdev
from types import SimpleNamespace

import torch
from torch.nn.utils.rnn import pad_sequence

LIMIT, BUFFER = 10, 2
KL = {"grpo": 0.3, "rloo": 0.3, "reinforce_pp": 0.3}
"""Far above the recipes' own, which would vanish in the tolerance."""


@dataclass
class Response:
    """Log-probs are of its sampled tokens alone."""

    group: int
    reward: float
    is_cut: bool
    new: torch.Tensor
    old: torch.Tensor
    reference: torch.Tensor


def log_probs(model, node):
    logits = model(torch.tensor([node.prompt_ids + node.token_ids])).logits[0, len(node.prompt_ids) - 1 : -1]
    return logits.log_softmax(-1)[range(len(logits)), node.token_ids]


def advantages(recipe, responses):
    def reward(each):
        if recipe == "dapo":
            return each.reward + min(0, (LIMIT - BUFFER - len(each.new)) / BUFFER)
        if recipe == "rloo":
            return each.reward - KL[recipe] * float((each.new.detach() - each.reference).sum())
        return each.reward

    found = []
    for each in responses:
        group = [reward(other) for other in responses if other.group == each.group]
        if recipe == "rloo":
            found.append(reward(each) - (sum(group) - reward(each)) / (len(group) - 1))
        elif recipe in ("dr_grpo", "reinforce_pp"):
            found.append(reward(each) - fmean(group))
        else:
            found.append((reward(each) - fmean(group)) / (stdev(group) + 1e-9))
    if recipe == "reinforce_pp":
        tokens = [advantage for advantage, each in zip(found, responses, strict=True) for _ in each.new]
        return [(advantage - fmean(tokens)) / pstdev(tokens) for advantage in found]
    return found


def _clipped(ratio, advantage, low, high):
    return torch.min(ratio * advantage, ratio.clamp(1 - low, 1 + high) * advantage)


def by_formula(recipe, responses):
    """Minus the paper's objective."""
    pairs = list(zip(responses, advantages(recipe, responses), strict=True))
    pairs = [(each, advantage) for each, advantage in pairs if not (recipe == "dapo" and each.is_cut)]
    count, tokens, objective = len(pairs), sum(len(each.new) for each, _ in pairs), 0
    for each, advantage in pairs:
        ratio, gap = (each.new - each.old).exp(), each.reference - each.new
        match recipe:
            case "grpo":
                objective += (_clipped(ratio, advantage, 0.2, 0.2) - KL[recipe] * (gap.exp() - gap - 1)).mean() / count
            case "dr_grpo":
                objective += _clipped(ratio, advantage, 0.2, 0.2).sum() / (count * LIMIT)
            case "dapo":
                objective += _clipped(ratio, advantage, 0.2, 0.28).sum() / tokens
            case "gspo":
                objective += _clipped(ratio.prod() ** (1 / len(ratio)), advantage, 3e-4, 4e-4) / count
            case "cispo":
                objective += (ratio.detach().clamp(max=5) * advantage * each.new).sum() / tokens
            case "rloo":
                # On the policy, as in the paper, the gradient of this ratio is that of the response's log-prob.
                objective += _clipped(ratio.prod(), advantage, 0.2, 0.2) / count
            case "reinforce_pp":
                objective += (_clipped(ratio, advantage, 0.2, 0.2) - KL[recipe] * gap**2 / 2).sum() / tokens
    return -objective


TRL_OPTIONS = {
    "grpo": {"loss_type": "grpo", "beta": KL["grpo"]},
    "dr_grpo": {"loss_type": "dr_grpo"},
    "dapo": {"loss_type": "dapo", "epsilon_high": 0.28},
    "gspo": {"loss_type": "grpo", "importance_sampling_level": "sequence", "epsilon_low": 3e-4, "epsilon_high": 4e-4},
    "cispo": {"loss_type": "cispo", "epsilon_high": 5.0},
    "rloo": {},
}
"""TRL has no k2 loss, and so no REINFORCE++."""


def by_trl(recipe, responses):
    """The trainer's own `_compute_loss`, on a stand-in that holds its options and these log-probs."""
    from trl import GRPOTrainer, RLOOTrainer

    new, old, reference = (
        pad_sequence([getattr(each, name) for each in responses], batch_first=True)
        for name in ("new", "old", "reference")
    )
    kept = [torch.full_like(each.old, not (recipe == "dapo" and each.is_cut)) for each in responses]
    mask = pad_sequence(kept, batch_first=True)
    options = {
        **{"epsilon_low": 0.2, "epsilon_high": 0.2, "beta": 0.0, "importance_sampling_level": "token"},
        **{"top_entropy_quantile": 1.0, "max_completion_length": LIMIT, "current_gradient_accumulation_steps": 1},
        **dict.fromkeys(["aux_loss_enabled", "use_vllm", "off_policy_mask_threshold", "_entropy_bonus_enabled"]),
        **TRL_OPTIONS[recipe],
    }
    trainer = SimpleNamespace(
        **options,
        args=SimpleNamespace(delta=None, use_bias_correction_kl=False, steps_per_generation=1),
        model=SimpleNamespace(training=True),
        accelerator=SimpleNamespace(num_processes=1, gather=lambda each: each, reduce=lambda each, reduction: each),
        _metrics={"train": defaultdict(list)},
        _get_per_token_logps_and_entropies=lambda *_, **__: (new, torch.zeros_like(old), None),
    )
    inputs = {
        **dict.fromkeys(["prompt_ids", "prompt_mask"], mask[:, :0]),
        **dict.fromkeys(["completion_ids", "completion_mask"], mask),
        "advantages": torch.tensor(advantages(recipe, responses)),
        "old_per_token_logps": old,
        "old_logps": old.sum(-1),
        "ref_per_token_logps": reference,
        "num_items_in_batch": mask.sum(),
    }
    return (RLOOTrainer if recipe == "rloo" else GRPOTrainer)._compute_loss(trainer, None, inputs)
