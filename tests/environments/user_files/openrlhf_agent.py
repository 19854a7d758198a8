"""An agent file as it is written for OpenRLHF."""

import torch

from openrlhf.utils.agent import AgentInstanceBase, MultiTurnAgentExecutor


class AgentInstance(AgentInstanceBase):
    def __init__(self, *args, **kwargs):
        self.steps = 0

    async def reset(self, states, **kwargs):
        return {"observation": "<|im_start|>system\nWrite letters.<|im_end|>\n" + states["observation"]}

    async def step(self, states, **kwargs):
        self.steps += 1
        reward = torch.tensor(sum(map(str.isalpha, states["action_text"])) / 100)
        return {
            "rewards": reward,
            "scores": reward * 2,
            "environment_feedback": f"\n<|im_start|>user\nMore, {states['label']}.<|im_end|>\n<|im_start|>assistant\n",
            "done": self.steps == 2,
            "sampling_params": states.get("sampling_params"),
            "extra_logs": {"seen": torch.tensor(len(states["observation_text"]))},
        }


class AgentExecutor(MultiTurnAgentExecutor):
    def __init__(self):
        super().__init__(AgentInstance)
