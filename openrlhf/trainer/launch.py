"""Runs a job from start to end: the folder, the cluster, the models, the loop."""

from __future__ import annotations

import gc
import traceback
from contextlib import closing
from typing import TYPE_CHECKING

from openrlhf.run_folder.files import hold
from openrlhf.run_folder.metadata import read_run, write_run
from openrlhf.run_folder.outcome import Outcome, with_outcome, write_outcome
from openrlhf.settings import Settings
from openrlhf.terminal.display import Terminal, quiet_terminal
from openrlhf.terminal.stop_signals import StopSignals
from openrlhf.trainer.cluster import Reservation, cluster_nodes, is_lost_process, ray_session
from openrlhf.trainer.continuation import plan_continuation
from openrlhf.trainer.final_model import link_final
from openrlhf.trainer.job import Job
from openrlhf.trainer.placement import Node, Placement
from openrlhf.trainer.resume import is_finished
from openrlhf.trainer.start_checks import check_start, place
from openrlhf.trainer.trackers import Trackers
from openrlhf.utils.errors import RunError

if TYPE_CHECKING:
    from ray.exceptions import RayError

    from openrlhf.memory.plan import MemoryPlan


def run_job(job: Job, signals: StopSignals, secrets: list[str]) -> int:
    """The exit status. Explained failures are raised."""
    with hold(job.run_dir):
        if is_finished(job):
            write_outcome(job.run_dir, Outcome(state="finished"))  # It may have been killed just before it said so.
            link_final(job.run_dir, job.args)
            print(f"This run has finished. The model is in {job.run_dir / 'final'}")
            return 0
        return with_outcome(job.run_dir, secrets, lambda: _run(job, signals, secrets))


def _run(job: Job, signals: StopSignals, secrets: list[str]) -> int:
    log = job.run_dir / "logs" / "train.log"
    with quiet_terminal(log, secrets) as terminal, ray_session():
        import ray

        signals.install()  # Ray sets its own handler for SIGTERM.
        terminal.say(f"Run folder: {job.run_dir}")
        try:
            return _train(job, signals, terminal)
        except ray.exceptions.RayError as error:
            traceback.print_exc()
            raise RunError(f"{_explain(error)}\nDetails are in {log}. The same --run_dir resumes.") from error


def _train(job: Job, signals: StopSignals, terminal: Terminal) -> int:
    if job.parent and job.parent.fill:
        terminal.say(f"Starting from {job.parent}")
        job.parent.keep()
    nodes = cluster_nodes()
    job, placement = place(job, nodes)
    reservation = Reservation(job.args, placement, nodes)
    reservation.start_hosts()

    # The workers are importing by now, and so the slow imports of all processes overlap.
    gc.disable()
    from openrlhf.trainer.assembly import Models
    from openrlhf.trainer.plugin_trainer import PluginTrainer

    gc.freeze()
    gc.enable()
    checked = check_start(job, placement, nodes)
    job = checked.job
    args = reservation.args = job.args  # vLLM starts later, with the memory plan's settings.
    for warning in checked.warnings + job.prepare(args):
        terminal.warn(warning)
    hardware = _hardware(args, placement, nodes, checked.memory)
    if continuation := plan_continuation(job, hardware):
        continuation.expected_notes()  # It refuses now what it would refuse once the models have loaded.
    terminal.say(f"Loading on {args.device} in {args.ds.param_dtype}, with the {placement.engine} engine")
    if not (job.run_dir / "metrics.jsonl").exists():
        write_run(job.run_dir, job.describe(hardware))

    models = Models(job, reservation, checked.tokenizer, checked.frozen)
    for name, reason in models.fallback_reasons().items():
        terminal.warn(f"{name} uses the plain forward pass, as {reason}")
    run_id = f"{int(read_run(job.run_dir)['created'] * 1000):x}"
    with closing(Trackers(args, job.run_dir, run_id)) as trackers:
        return PluginTrainer(job, models, terminal, trackers).fit(signals, continuation)


def _hardware(args: Settings, placement: Placement, nodes: list[Node], memory: MemoryPlan) -> dict[str, object]:
    return {
        "nodes": [{"cpus": node.cpus, "gpus": node.gpus} for node in nodes],
        "placement": placement.settings | memory.settings | {"ds.param_dtype": args.ds.param_dtype},
        "memory_plan": {"peak_gib": [round(place.peak / 2**30, 2) for place in memory.places]},
    }


def _explain(error: RayError) -> str:
    if not is_lost_process(error):
        return f"a worker failed with {type(error.cause).__name__}: {error.cause}"
    lines = [line for line in str(getattr(error, "cause", None) or error).splitlines() if line.strip()]
    return f"a worker process or its node died: {lines[-1].strip()}"
