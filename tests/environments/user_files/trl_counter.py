"""An environment and a reward function as they are written for TRL. They know nothing of this project."""

import random


class Counter:
    def reset(self, **row):
        self.count, self.target = 0, random.randint(1, 10**6)
        return f" Count to {self.target}."

    def increment(self, step: int) -> int:
        """Adds to the counter.

        Args:
            step: How much to add.
        """
        self.count += step
        return self.count

    def get_reward(self) -> float:
        return self.count / 10


def brevity(completions, environments, **columns):
    return [-len(completion[-1]["content"]) / 100 for completion, _ in zip(completions, environments, strict=True)]
