"""The rows of a made-up multi-turn tree."""

import random

from openrlhf.trainer.ppo_utils.batch_plan import make_row
from openrlhf.trainer.ppo_utils.turn_rows import as_turns


def tree_rows(seed, rewrites=True, tokens=2, fanout=(2, 2, 1)):
    """Depth by depth. With few distinct tokens, siblings often write the same."""
    draws, rows = random.Random(seed), []
    prompts = [[100 + seed % 100] * 3]
    for count in fanout:
        turns = [(each, draws.choices(range(tokens), k=draws.randint(1, 3))) for each in prompts for _ in range(count)]
        rows += [make_row(prompt, said, log_probs=[-draws.random() for _ in said]) for prompt, said in turns]
        prompts = [prompt + said[draws.randint(0, rewrites) :] + [7] * draws.randint(0, 2) for prompt, said in turns]
    for row in rows:
        row.advantages = row.action_mask * (1 + draws.random())
    return as_turns(rows)
