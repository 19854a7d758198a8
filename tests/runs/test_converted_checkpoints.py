"""A default checkpoint of the last step must convert to the model that the trainer itself wrote at the end."""

import json
from dataclasses import replace

import pytest
import torch
from peft.utils import load_peft_weights
from transformers import AutoModelForCausalLM

from openrlhf.run_folder.saved_models import find_saved
from openrlhf.trainer.placement import CRITIC
from support.tiny_model import CHAT_TEMPLATE, make_tiny_model
from support.training import same_weights, train, weights, write_task

pytestmark = pytest.mark.slow

TWO = {"actor__num_gpus_per_node": 2}
LORA = {"ds__lora__rank": 2}
PPO = {"algo__advantage__estimator": "gae", "critic__save_value_network": True}
CASES = {
    "zero0-critic": {"ds__zero_stage": 0, **PPO},
    "zero1-average": {"ds__zero_stage": 1, "train__enable_ema": True, "train__ema_beta": 0.5},
    "zero2-two-ranks-lora-bf16": {**TWO, **LORA, "ds__param_dtype": "bf16"},
    "zero3-two-ranks-bf16": {"ds__zero_stage": 3, **TWO, "ds__param_dtype": "bf16"},
    "zero3-two-ranks-lora": {"ds__zero_stage": 3, **TWO, **LORA},
    "zero3-two-ranks-average": {"ds__zero_stage": 3, **TWO, "train__enable_ema": True, "train__ema_beta": 0.5},
    "per-role": {"roles": "duo", "c3__policy_sharing": "per_role", "rollout__batch_size": 2},
}


@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_converts_to_the_final_model(tmp_path, case):
    model = make_tiny_model(tmp_path / "model")
    (tmp_path / "own.jinja").write_text(template := "{# the task's #}" + CHAT_TEMPLATE)
    task = write_task(tmp_path, model, ckpt__save_steps=2, data__chat_template="own.jinja", **CASES[case])
    finished = find_saved(str(train(task, tmp_path / "run", "--max_steps", 2).folder))
    (tmp_path / "own.jinja").unlink()
    checkpoint = replace(finished, final=None)
    assert len(finished.policies) == 1 + (case == "per-role")
    for policy in finished.policies:
        ours, theirs = checkpoint.folder(policy), finished.folder(policy)
        assert ours != theirs and not same_weights(ours, model)
        # Loaded, since the trainer writes a tied matrix twice.
        states = [AutoModelForCausalLM.from_pretrained(folder).state_dict() for folder in (ours, theirs)]
        torch.testing.assert_close(*states, rtol=0, atol=0)
        assert (ours / "chat_template.jinja").read_text() == template
        for name in ("config.json", "generation_config.json", "tokenizer.json"):
            assert json.loads((ours / name).read_text()) == json.loads((theirs / name).read_text())
        if "lora" in case:
            adapters = [load_peft_weights(str(folder / "adapter"), "cpu") for folder in (ours, theirs)]
            torch.testing.assert_close(*adapters, rtol=0, atol=0)
    if "critic" in case:
        assert "score.weight" in weights(checkpoint.folder(CRITIC))
        assert same_weights(checkpoint.folder(CRITIC), finished.folder(CRITIC))
        flags = ["--max_steps", 1, "--critic.adam.lr", 0, "--data.chat_template", ours / "chat_template.jinja"]
        flags += [word for model in ("actor", "critic") for word in (f"--{model}.model_name_or_path", finished)]
        assert same_weights(train(task, tmp_path / "next", *flags).folder / "final" / CRITIC, finished.folder(CRITIC))
