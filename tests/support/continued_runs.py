"""What tests of extended, moved and forked runs share."""

import shutil

import torch

from openrlhf.run_folder.metadata import read_run
from support.training import train, weights

# With the usual epsilon, Adam would blow the rounding in a gradient near 0 up to a whole step.
SMOOTH = {"actor__adam__eps": 1e-4, "logger__rollout_steps": 0}
TWO_RANKS = ("--actor.num_gpus_per_node", 2, "--ds.zero_stage", 3)


def relative_error(found, expected, start):
    """The distance between two models, as a share of how far training has moved the second from `start`."""
    found, expected, start = map(weights, (found, expected, start))
    errors, moves = ([(other[name] - expected[name]).flatten() for name in start] for other in (found, start))
    return float(torch.cat(errors).norm() / torch.cat(moves).norm())


def moved_there_and_back(task, four_steps, folder):
    """A copy of a finished run of 4 steps that goes on to step 6 on two ranks, and to step 8 on one."""
    shutil.copytree(four_steps, folder)
    assert "Resuming from step 4" in train(task, folder, "--max_steps", 6, *TWO_RANKS).stdout
    assert len(list(folder.glob("checkpoints/step_000006/deepspeed/policy/*optim_states.pt"))) == 2
    run = train(task, folder, "--max_steps", 8)
    assert "Resuming from step 6" in run.stdout
    stages = [each["changed"]["ds.zero_stage"] for each in read_run(folder)["continuations"]]
    assert stages == [{"was": 2, "now": 3}, {"was": 3, "now": 2}]
    return run
