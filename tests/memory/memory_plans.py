"""Plans a packaged task for a cluster that is only described, as a dry run does."""

from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from c3.mas.team import load_team
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args
from c3.training.method import settle_method
from openrlhf.memory.machines import described_nodes
from openrlhf.memory.plan import MemoryPlan
from openrlhf.memory.shapes import shape_of
from openrlhf.settings import Settings, updated
from openrlhf.trainer.job import Job
from openrlhf.trainer.placement import Placement
from openrlhf.trainer.start_checks import check_start, place

_SHAPES = {}


@dataclass
class Planned:
    args: Settings
    placement: Placement
    memory: MemoryPlan

    @property
    def gpu_peak(self):
        return max(place.peak for place in self.memory.places if place.is_gpu)


def plan_for(cluster, flags="", task="math"):
    """`cluster` is what `--plan_for` takes, or a list of nodes. Rows fill `data.max_len`."""
    is_described = isinstance(cluster, str)
    loaded = load_task(task)
    args = resolve_args(loaded, [*(["--plan_for", cluster] if is_described else ["--dry_run"]), *flags.split()])
    method = settle_method(args, load_team(loaded))
    nodes = described_nodes(cluster) if is_described else cluster
    args = updated(args, method.settings)
    job = Job(args, Path("no-such-run"), [], method.policies, method.text_critic_updates, None, None, None, {})
    job, placement = place(job, nodes)
    with mock.patch("openrlhf.memory.plan.shape_of", _remembered_shape):
        checked = check_start(job, placement, nodes, has_models=False)
    return Planned(checked.job.args, placement, checked.memory)


def _remembered_shape(config, **options):
    """Building the empty model is most of a plan's time."""
    if (key := config.to_json_string()) not in _SHAPES:
        _SHAPES[key] = shape_of(config, **options)
    return _SHAPES[key]


def qwen(name, answer=1024, prompt=1024):
    return model_flags(f"Qwen/{name}", answer, prompt)


def model_flags(model, answer, prompt):
    return f"--actor.model_name_or_path {model} --rollout.max_new_tokens {answer} --data.max_len {prompt + answer} "
