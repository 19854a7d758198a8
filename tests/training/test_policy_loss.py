"""Our losses on numbers small enough to work by hand."""

import math

import pytest
import torch

from openrlhf.settings import Settings, updated
from openrlhf.trainer.ppo_utils.batch_plan import MicroBatch, make_row
from openrlhf.workers.policy_loss import PassLoss

CISPO = {"actor.policy_loss_type": "cispo", "actor.eps_clip_low_high": (1, 4)}
CORRECTED = {"algo.advantage.is_correction_level": "token"}


@pytest.mark.parametrize(
    ("settings", "loss", "gradient"),
    [
        (CISPO, (5 + 0.5 - 2) / 3, [-5 / 3, -0.5 / 3, 2 / 3]),
        # The engine's gap weighs the first token by 2, and is beyond the threshold at the second.
        (CISPO | CORRECTED, (10 - 2) / 3, [-10 / 3, 0, 2 / 3]),
        ({"actor.loss_agg_mode": "seq-mean-token-sum"}, -(1.2 + 0.5 - 2) / 2, [0, -0.5 / 2, 2 / 2]),
        ({"actor.loss_agg_mode": "seq-mean-token-sum-norm"}, -(1.2 + 0.5 - 2) / 20, [0, -0.5 / 20, 2 / 20]),
        ({"actor.loss_agg_mode": "seq-mean-token-sum", "actor.policy_loss_type": "gspo"}, -(2.4 - 2) / 2, [0, 0, 1]),
        ({"actor.loss_agg_mode": "seq-mean-token-sum", "actor.policy_loss_type": "rloo"}, -(1.2 - 2) / 2, [0, 0, 1]),
    ],
)
def test_a_worked_example(settings, loss, gradient):
    """One response has the advantage 1 and the ratios 8 and 1/2; another has -2 and the ratio 1. Log-probs are -1."""
    args = updated(Settings(), {"actor.eps_clip_low_high": (0.2, 0.2), "rollout.max_new_tokens": 10} | settings)
    new, mask = torch.full((2, 2), -1.0, requires_grad=True), torch.tensor([[1, 1], [1, 0]])
    old = new.detach() - torch.tensor([[8, 0.5], [1, math.exp(80)]]).log()
    losses = PassLoss(args, MicroBatch(make_row([1], [2, 3]), 2, episodes=2), 0)(
        new,
        old,
        torch.tensor([[1.0], [-2.0]]) * mask,
        action_mask=mask,
        rollout_log_probs=old - torch.tensor([[2, 0.1], [1, 1]]).log(),
        dp_size=1,
        batch_num_tokens=3,
        global_batch_size=2,
    )
    losses.loss.backward()
    assert losses.loss.item() == pytest.approx(loss, abs=1e-6)
    assert new.grad.flatten().tolist() == pytest.approx([*gradient, 0], abs=1e-6)
