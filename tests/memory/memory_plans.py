"""Plans a packaged task for a described cluster, as a dry run does."""

from pathlib import Path

from c3.integration.flags import resolve_args
from c3.integration.marl_specs import load_task
from c3.integration.method import settle_method
from c3.mas.team import load_team
from openrlhf.memory.machines import described_nodes
from openrlhf.memory.plan import plan_memory
from openrlhf.trainer.job import Job
from openrlhf.trainer.placement import plan_placement
from openrlhf.utils.flag_values import assign


def plan_for(cluster, flags="", task="math", **options):
    """`cluster` is a description or a list of nodes."""
    is_described = isinstance(cluster, str)
    loaded = load_task(task)
    args = resolve_args(loaded, [*(["--plan_for", cluster] if is_described else ["--dry_run"]), *flags.split()])
    method = settle_method(args, load_team(loaded))
    nodes = described_nodes(cluster) if is_described else cluster
    placement = plan_placement(args, list(method.policies), nodes)
    assign(args, placement.settings)
    args.ds.param_dtype = args.ds.param_dtype or ("bf16" if placement.device == "cuda" else "fp32")
    job = Job(args, Path(), [], method.policies, method.text_critic_updates, dict, None, list, {})
    return plan_memory(job, placement, nodes, **options)
