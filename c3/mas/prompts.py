"""The prompt with which a role first speaks, and the rule that makes it fit."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from c3.data.question import Question
from c3.environments.base import Environments, Start, ToolSchema
from c3.mas.roles import Role
from c3.mas.sampler import Prompt, Sampler, Sampling
from c3.mas.team import Team
from c3.verifiers.base import Message


@dataclass(frozen=True)
class Opening:
    prompt: Prompt
    context: str
    """The teammates' outputs, as the prompt holds them."""
    context_cut: bool


def started(question: Question, start: Start | None) -> Question:
    """With what an environment showed at the start."""
    if start is None or not start.observation:
        return question
    *earlier, last = question.messages
    text = start.observation if start.joins == "replace" else last["content"] + start.observation
    return replace(question, messages=[*earlier, {**last, "content": text}])


def role_messages(role: Role, question: Question, outputs: Mapping[str, str]) -> list[Message]:
    """What `role` is shown, given earlier outputs by role. Only its ancestors' are used."""
    if role.prompt is None:
        return question.messages
    context = _context(role, outputs)
    values = {f"{name}_output": outputs.get(name, "") for name in role.ancestors}
    values |= {name: outputs.get(name, "") for name in role.ancestors}
    values |= {"question": question.text, "context": context}
    values |= {column: _as_text(question.row[column]) for column in role.private}
    sections = {"Problem": question.text} | {name: values[name] for name in role.private if name not in role.prompt}
    user = "\n\n".join(f"{title}:\n{text}" for title, text in sections.items())
    user += f"\n\nContext:\n{context}" if context else ""
    return [{"role": "system", "content": role.prompt.fill(values)}, {"role": "user", "content": user}]


def role_prompt(
    role: Role,
    question: Question,
    outputs: Mapping[str, str],
    sampler: Sampler,
    tools: Sequence[ToolSchema] = (),
    observation: str = "",
) -> Prompt:
    data = [observation, *(outputs.get(name, "") for name in role.ancestors)]
    return sampler.prompt(role_messages(role, question, outputs), role.chat, tools, data)


def tokens_needed(
    question: Question, team: Team, sampler: Sampler, sampling: Sampling, environments: Environments | None = None
) -> int:
    """For the longest first prompt of a trained role, before anything adds to it, and a full response."""
    return max(
        len(
            role_prompt(
                role, question, {}, sampler, environments.tools(question, role.name) if environments else ()
            ).ids
        )
        + (role.max_new_tokens or sampling.max_new_tokens or 1)
        for role in team.trained
    )


def has_room(
    role: Role, question: Question, sampler: Sampler, sampling: Sampling, environments: Environments | None
) -> bool:
    """Whether a frozen role's first prompt, under its own tokenizer, leaves room for a full response."""
    prompt = role_prompt(role, question, {}, sampler, environments.tools(question, role.name) if environments else ())
    return prompt.room >= (role.max_new_tokens or sampling.max_new_tokens or 1)


def opening_prompt(
    role: Role,
    question: Question,
    outputs: Mapping[str, str],
    sampler: Sampler,
    sampling: Sampling,
    tools: Sequence[ToolSchema] = (),
    observation: str = "",
) -> Opening:
    """The role's prompt. The question is never cut; teammates' outputs are, if they crowd out the response.

    The response gets `max_new_tokens`, or without that limit half of the room that the question leaves.
    Each output then keeps its last k characters, for the largest k that fits.
    """

    def keeping(characters: int) -> Opening:
        kept = {name: text[max(len(text) - characters, 0) :] for name, text in outputs.items()}
        prompt = role_prompt(role, question, kept, sampler, tools, observation)
        return Opening(prompt, _context(role, kept), characters < longest)

    longest = max((len(outputs[name]) for name in role.ancestors), default=0)
    whole = keeping(longest)
    if not longest or (sampling.max_new_tokens and whole.prompt.room >= sampling.max_new_tokens):
        return whole
    best = keeping(0)
    reserved = sampling.max_new_tokens or max((best.prompt.room + 1) // 2, 1)
    if whole.prompt.room >= reserved:
        return whole
    fits, too_long = 0, longest
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        candidate = keeping(middle)
        if candidate.prompt.room >= reserved:
            fits, best = middle, candidate
        else:
            too_long = middle
    return best


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _context(role: Role, outputs: Mapping[str, str]) -> str:
    return "\n\n".join(filter(None, (outputs.get(name, "").strip() for name in role.ancestors)))
