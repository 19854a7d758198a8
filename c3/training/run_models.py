"""Puts model folders in place of the runs that a job names as its models."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from c3.errors import InputError
from c3.evaluation.models import base_of
from openrlhf.run_folder.record import RunRecord
from openrlhf.run_folder.saved_models import find_saved, kept_models, names_run
from openrlhf.settings import Settings, updated
from openrlhf.trainer.job import PolicySpec
from openrlhf.trainer.placement import CRITIC


def with_folders(specs: Mapping[str, PolicySpec], args: Settings, resumed: RunRecord | None) -> dict[str, PolicySpec]:
    return {name: replace(spec, model=_folder(name, spec.model, args, resumed)) for name, spec in specs.items()}


def settings_with_folders(
    args: Settings, asked: Settings, policies: Mapping[str, PolicySpec], resumed: RunRecord | None
) -> Settings:
    """`policies` have their folders already, and `asked` are the settings before any followed from others."""
    role, first = next((name, spec.model) for name, spec in policies.items())
    actor, critic = args.actor.model_name_or_path, args.critic.model_name_or_path
    # Upstream draws a critic's head anew only if it has the actor's model.
    folders = {"actor.model_name_or_path": first} if actor and names_run(actor) else {}
    if critic:
        is_named = critic in (asked.critic.model_name_or_path, asked.c3.q_model)
        folders["critic.model_name_or_path"] = _folder(CRITIC, critic, args, resumed, role) if is_named else first
    return updated(args, folders)


def _folder(use: str, name: str, args: Settings, resumed: RunRecord | None, role: str | None = None) -> str:
    if not names_run(name):
        if base_of(name) != name:
            raise InputError("the trainer cannot load an adapter; name its run, or export it with --merge", file=name)
        return name
    saved = find_saved(name)
    # The other run's newest or best step may have moved on since this one began.
    before = Path(resumed["models"][use]["name"]) if resumed and use in resumed["models"] else None
    if before and before.is_relative_to(kept_models(saved.run_dir)) and before.is_dir():
        return str(before)
    model = CRITIC if use == CRITIC and saved.has_critic else saved.policy_for(role or use)
    return str(saved.folder(model, args.trust_remote_code, lasting=True))
