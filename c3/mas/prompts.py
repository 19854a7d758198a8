"""The prompt of one turn, and the rule that makes it fit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from c3.data.question import Question
from c3.mas.sampler import Prompt, Sampler, Sampling
from c3.mas.team import Role, Team
from c3.verifiers.base import Message


@dataclass(frozen=True)
class Posed:
    prompt: Prompt
    context: str
    """The teammates' outputs, as the prompt holds them."""
    context_cut: bool


def role_messages(role: Role, question: Question, outputs: Mapping[str, str]) -> list[Message]:
    """What `role` is shown, given earlier outputs by role. Only its ancestors' are used."""
    if role.prompt is None:
        return question.messages
    context = _context(role, outputs)
    values = {f"{name}_output": outputs.get(name, "") for name in role.ancestors}
    values |= {name: outputs.get(name, "") for name in role.ancestors}
    values |= {"question": question.text, "context": context}
    user = f"Problem:\n{question.text}" + (f"\n\nContext:\n{context}" if context else "")
    return [{"role": "system", "content": role.prompt.fill(values)}, {"role": "user", "content": user}]


def role_prompt(role: Role, question: Question, outputs: Mapping[str, str], sampler: Sampler) -> Prompt:
    messages = role_messages(role, question, outputs)
    return sampler.prompt(messages, role.chat) if role.chat else sampler.prompt(messages)


def question_fits(question: Question, team: Team, sampler: Sampler, sampling: Sampling) -> bool:
    """Whether every role's prompt, before teammates add to it, leaves room for a full response."""
    needed = sampling.max_new_tokens or 1
    return all(role_prompt(role, question, {}, sampler).room >= needed for role in team.roles)


def pose(role: Role, question: Question, outputs: Mapping[str, str], sampler: Sampler, sampling: Sampling) -> Posed:
    """The role's prompt. The question is never cut; teammates' outputs are, if they crowd out the response.

    The response is owed `max_new_tokens`, or without that limit half of the room that the question leaves.
    Each output then keeps its last k characters, for the largest k that fits.
    """

    def keeping(characters: int) -> Posed:
        kept = {name: text[max(len(text) - characters, 0) :] for name, text in outputs.items()}
        return Posed(role_prompt(role, question, kept, sampler), _context(role, kept), characters < longest)

    longest = max((len(outputs[name]) for name in role.ancestors), default=0)
    whole = keeping(longest)
    if not longest or (sampling.max_new_tokens and whole.prompt.room >= sampling.max_new_tokens):
        return whole
    best = keeping(0)
    owed = sampling.max_new_tokens or max((best.prompt.room + 1) // 2, 1)
    if whole.prompt.room >= owed:
        return whole
    fits, too_long = 0, longest
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        candidate = keeping(middle)
        if candidate.prompt.room >= owed:
            fits, best = middle, candidate
        else:
            too_long = middle
    return best


def _context(role: Role, outputs: Mapping[str, str]) -> str:
    return "\n\n".join(filter(None, (outputs.get(name, "").strip() for name in role.ancestors)))
