"""Checks each prompt against the room for it, as the model's tokenizer and chat template will write it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from c3.data.question import Question
from c3.data.task_data import TaskData
from c3.environments.base import Environments
from c3.errors import InputError
from c3.mas.prompts import has_room, tokens_needed
from c3.mas.sampler import Sampling, TokenSampler
from c3.mas.team import Team
from openrlhf.settings import Settings, updated
from openrlhf.trainer.frozen import FrozenModel, frozen_settings
from openrlhf.trainer.job import FittedPrompts


def fit_prompts(
    data: TaskData,
    team: Team,
    args: Settings,
    tokenizer: Any,
    context: int | None,
    environments: Environments | None,
    frozen: Mapping[str, FrozenModel],
) -> tuple[TaskData, FittedPrompts]:
    """A prompt is never cut: it is left out, with a warning, or refused. `data.max_len` is lowered to the context."""
    limit, warnings = f"data.max_len ({args.data.max_len})", _template_warnings(team, tokenizer)
    if context is not None and context < args.data.max_len:
        warnings.append(f"{limit} is above the model's context, so {context} tokens is the limit")
        limit = f"the model's context of {context} tokens, which is less than {limit}"
        args = updated(args, {"data.max_len": context})
    sampler, response = TokenSampler(tokenizer, {}, args.data.max_len), args.rollout.max_new_tokens
    sets = [*data.train.items(), *data.eval.items()]
    lengths = {
        id(question): tokens_needed(question, team, sampler, Sampling(response), environments)
        for _, questions in sets
        for question in questions
    }

    def fits(question: Question) -> bool:
        return bool(lengths[id(question)] <= args.data.max_len)

    kept = _fitting(data, fits, limit, args, warnings)
    for role in (role for role in team.roles if role.name in frozen):
        room = frozen_settings(args, frozen[role.name].context).data.max_len
        own = TokenSampler(frozen[role.name].tokenizer, {}, room)
        fits_role = partial(has_room, role, sampler=own, sampling=Sampling(response), environments=environments)
        kept = _fitting(kept, fits_role, f"the {room} tokens of the frozen role '{role.name}'", args, warnings)
    # A teammate's message or a tool's result may fill all the room that a question leaves.
    is_known = response and kept.train and not data.skipped and team.most_messages == 1 and not environments
    longest = max(lengths[id(q)] for qs in (*kept.train.values(), *kept.eval.values()) for q in qs) if is_known else 0
    return kept, FittedPrompts(warnings, longest if is_known else None, args.data.max_len)


def _fitting(
    data: TaskData, fits: Callable[[Question], bool], limit: str, args: Settings, warnings: list[str]
) -> TaskData:
    problem, left_out = f"no room for a response within {limit}", set[int]()
    for name, questions in [*data.train.items(), *data.eval.items()]:
        if long := [question for question in questions if not fits(question)]:
            finding = f"{len(long)} of {len(questions)} prompts of '{name}' leave {problem}, first {long[0].id}"
            if args.data.overlong_prompts == "error":
                raise InputError(finding, file=Path(args.task), field="data.max_len")
            warnings.append(f"{finding}; they are left out")
            left_out.update(map(id, long))
    kept = data.filtered(lambda question: id(question) not in left_out)
    if data.train and not kept.train:
        raise InputError(f"every train prompt leaves {problem}", file=Path(args.task), field="data.max_len")
    return kept


def _template_warnings(team: Team, tokenizer: Any) -> list[str]:
    """A task's argument may be meant for only some of its roles' templates."""
    is_read: dict[str, bool] = {}
    for chat in (role.chat for role in team.trained if role.chat):
        for name in chat.kwargs:
            is_read[name] = is_read.get(name) or name in str(chat.template or tokenizer.chat_template or "")
    unread = [name for name, read in is_read.items() if not read]
    return [f"chat_template_kwargs.{name} has no effect: the chat template never reads it" for name in unread]
