"""Turns a task and a command line into a job for the trainer, or into the plan that `--dry_run` prints."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from c3.data.check_records import CheckRecords
from c3.data.paths import packaged_tasks
from c3.data.task_data import load_task_data
from c3.errors import InputError
from c3.tasks.loading import load_task
from c3.tasks.paper_command import paper_notices
from c3.tasks.recorded_settings import BEFORE_THE_SETTING, default_settings, defaults_of_run, kept_defaults
from c3.tasks.reward_settings import RewardSettings
from c3.tasks.settings import resolve_args
from c3.tasks.task import Task
from c3.training.best_metric import check_best_metric
from c3.training.episode_services import EpisodeServices, task_team
from c3.training.episode_warnings import episode_warnings
from c3.training.epochs import unreached_sets
from c3.training.idle_settings import mode_warnings, placement_warnings
from c3.training.method import TEAM_ALGORITHMS, most_rows, settle_method
from c3.training.plugin import TaskPlugin
from c3.training.prompt_lengths import fit_prompts
from c3.training.recipe_plan import recipe_lines, recipe_warnings
from c3.training.run_models import settings_with_folders, with_folders
from c3.training.scoring import cluster_scorer, rehearse_scoring, verifier_runtime_env
from c3.training.untrained_roles import check_temperatures, endpoint_records, frozen_roles, served_roles
from openrlhf.run_folder.files import locate_run
from openrlhf.run_folder.metadata import as_recorded, describe_run
from openrlhf.run_folder.record import RunRecord
from openrlhf.settings import Settings, flat, updated
from openrlhf.trainer.batch_feed import planned_steps
from openrlhf.trainer.frozen import FrozenModel
from openrlhf.trainer.job import FittedPrompts, Job, PolicySpec
from openrlhf.trainer.parent import find_parent
from openrlhf.trainer.ppo_trainer_plugins import SHARED_POLICY, load_plugin
from openrlhf.trainer.resume import started_run
from openrlhf.trainer.trackers import check_trackers

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


def build_job(task: Task | str, argv: Sequence[str]) -> Job:
    """Every key of the task and every row of its data is checked here."""
    task = task if isinstance(task, Task) else load_task(task)
    args = resolve_args(task, argv)
    run_dir = locate_run(args.run_dir, args.run_id, task.name)
    todays = flat(args)
    if saved := started_run(run_dir):
        args = resolve_args(task, argv, defaults_of_run(saved, args.plugin))
    config, defaults = flat(args), default_settings(args.plugin)
    team = task_team(task, args)
    trained = [role.name for role in team.trained] if args.c3.policy_sharing == "per_role" else [SHARED_POLICY]
    parent, tasks_own = find_parent(args, run_dir, trained, saved), args
    if parent:
        args = _with_models(args, parent.models(args.dry_run))
    try:
        method = settle_method(args, team)
    except InputError as error:
        raise error.at(task.path) from None
    args = updated(args, method.settings)
    check_trackers(args)
    verifier_runtime_env(args)
    task = RewardSettings.of(args).applied_to(task)
    records = CheckRecords(run_dir, task)
    data = load_task_data(
        task,
        prompt_dataset=args.data.prompt_dataset,
        eval_dataset=args.eval.dataset,
        download=not args.dry_run,
        agent_file=args.train.agent_func_path,
        records=records,
        exclude_eval_prompts=args.data.exclude_eval_prompts,
    )
    # What a resumed run inherits was not asked for, so it is never reported as idle.
    # Nor is what a shipped task holds for its other methods.
    unasked = defaults | (task.settings if task.path in packaged_tasks().values() else {})
    data.warnings.extend(
        method.warnings() + mode_warnings(todays, unasked, args, method) + kept_defaults(todays, config)
    )
    data.warnings.extend(paper_notices(task, argv, args) + unreached_sets(data, args))
    data.warnings.extend(episode_warnings(task, args, team) + recipe_warnings(args))
    data.warnings.extend(check_best_metric(args, data.eval, has_all_suites=not data.skipped))
    questions = [question for rows in (*data.train.values(), *data.eval.values()) for question in rows]
    services = EpisodeServices(task, args, team, on_ray=not args.dry_run)
    if args.rollout.carry_after_tokens and (team.most_messages > 1 or services.environments):
        message = "only one agent's single response can be carried; for teams and tools, use train.async_enable"
        raise InputError(message, file=task.path, field="rollout.carry_after_tokens")
    services.check(questions)
    method = replace(method, policies=with_folders(method.policies, args, saved))
    untrained = frozen_roles(team, tasks_own, task.roles_path)
    args = settings_with_folders(args, tasks_own, method.policies, saved)
    plugin = TaskPlugin(task, args, team, method, data, services)
    frozen = {
        name: PolicySpec(model, sum(most_rows(team, method.fanout, roles).values()), None, team.is_multi_turn)
        for name, (model, roles) in untrained.items()
    }
    frozen = with_folders(frozen, args, saved)
    models = {name: spec.model for name, spec in (method.policies | frozen).items()}
    if args.critic.model_name_or_path:
        models["value.critic"] = args.critic.model_name_or_path

    def describe(hardware: Mapping[str, object]) -> RunRecord:
        record = describe_run(
            command=argv,
            config=config,
            seed=args.train.seed,
            task_file=task.path,
            roles_file=task.roles_path,
            models=models,
            data_files=data.files,
            hardware=hardware,
            other_files=[*(role.chat.file for role in team.roles if role.chat and role.chat.file), *services.files],
            verifiers=[spec.name for spec in data.verifiers],
        )
        if served_roles(team):
            record["endpoints"] = endpoint_records(team)
        if parent:
            record["parent"] = parent.record
        return record

    def fit(
        args: Settings, tokenizer: PreTrainedTokenizerBase, context: int | None, others: Mapping[str, FrozenModel]
    ) -> FittedPrompts:
        readers = {role.name: others[name] for name, (_, roles) in untrained.items() for role in roles}
        plugin.data, fitted = fit_prompts(plugin.data, team, args, tokenizer, context, services.environments, readers)
        return fitted

    def prepare(args: Settings) -> list[str]:
        plugin.args = args
        check_temperatures(team, args, task.roles_path)
        if not args.plan_for:
            services.check_endpoints()
        if services.environments and questions:
            services.check_environment(questions[0], forks=method.forks and len(team.decisions) > 1)
        if args.dry_run:
            services.close()
            plugin.data.skipped.extend(rehearse_scoring(args, questions, data.verifiers))
        else:
            records.save()
            plugin.scorer = RewardSettings.of(args).remote_scorer(questions) or cluster_scorer(args, data.verifiers)
        return data.warnings + placement_warnings(todays, defaults, args)

    plugins = [plugin, *map(load_plugin, args.plugin)]
    updates, unrecorded = method.text_critic_updates, as_recorded(defaults | BEFORE_THE_SETTING)
    return Job(args, run_dir, plugins, method.policies, updates, describe, fit, prepare, unrecorded, frozen, parent)


def _with_models(args: Settings, models: Mapping[str, str]) -> Settings:
    """In place of the task's own."""
    by_role = {"c3.models_by_role": json.dumps(models)} if args.c3.policy_sharing == "per_role" else {}
    return updated(args, {"actor.model_name_or_path": next(iter(models.values())), **by_role})


def plan_lines(job: Job) -> list[str]:
    """What the run would do, after every check that its start would make."""
    from openrlhf.trainer.dry_run import rehearse

    plugin, args = job.plugins[0], job.args
    assert isinstance(plugin, TaskPlugin)
    rehearsal = rehearse(job)
    data, method = plugin.data, plugin.method
    steps = planned_steps(args, len(job.prompts(0))) if data.train else args.max_steps or "unknown"
    updates = args.updates_per_step * args.train.max_epochs
    warmup = job.critic_warmup_steps
    plan = {
        "Task": plugin.task.path,
        "Model": ", ".join(dict.fromkeys(spec.model for spec in job.policies.values())),
        "Train sets": ", ".join(f"{name} ({len(rows)} rows)" for name, rows in data.train.items()) or "not read",
        "Eval suites": ", ".join(f"{name} ({len(rows)} rows)" for name, rows in data.eval.items()) or "none read",
        "Verifiers": ", ".join(dict.fromkeys(spec.name for spec in data.verifiers)) or "not known",
        "Roles": ", ".join(
            (name if method.is_adaptive else f"{name} x{count}") + (f" ({role.agent.kind})" if role.agent else "")
            for (name, role), count in zip(plugin.team.decisions, method.fanout, strict=False)
        ),
        **({"Fan-out": "chosen for each tree"} if method.is_adaptive else {}),
        **({"Episodes": f"up to {plugin.team.most_messages} messages"} if plugin.team.is_multi_turn else {}),
        "Algorithm": f"{method.algorithm}, learning rate {args.actor.adam.lr:g}, KL {args.algo.kl.init_coef:g}",
        "Steps": f"{steps}, each of {args.rollout.batch_size} prompts x {args.rollout.n_samples_per_prompt} samples",
        **({"Updates": f"{updates} per step"} if updates > 1 and not args.train.batch_size else {}),
        **({"Warm-up": f"{warmup} steps of the critic alone, before step 1"} if warmup else {}),
        "Run folder": job.run_dir,
    }
    lines = [f"{label:<12} {value}" for label, value in plan.items()]
    lines += recipe_lines(args, method.algorithm if method.algorithm in TEAM_ALGORITHMS else None)
    unchecked = [f"not checked: {line}" for line in (*data.skipped, *rehearsal.unchecked)]
    return [*lines, *rehearsal.lines, *unchecked, *(f"warning: {line}" for line in rehearsal.warnings)]
