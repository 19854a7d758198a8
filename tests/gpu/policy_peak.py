"""A trainer plugin that reports the peak of the policy's own process."""

import resource

import ray
import torch

from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin


class PolicyPeak(TrainerPlugin):
    def start(self, trainer):
        (self.learner,) = trainer.learners.values()

    def log(self, step, metrics, batch):
        # Workers cannot import this file, so the function is a local one, which is sent by value.
        def peak_bytes(host):
            if torch.cuda.is_available():
                return torch.cuda.max_memory_allocated()
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

        peaks = [rank._host.__ray_call__.remote(peak_bytes) for rank in self.learner.policy._actor_handlers]
        metrics["policy_peak_gib"] = max(ray.get(peaks)) / 2**30
