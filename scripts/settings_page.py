"""Prints docs/settings.md, the reference of the trainer's settings, from what `--help all` shows."""

from dataclasses import replace
from itertools import groupby

from openrlhf.settings.help import DEFAULTS_NOTE, FlagHelp, described_flags
from openrlhf.settings.parser import build_parser

OPENING = f"""<!-- `make format` generates this page from openrlhf/settings/. -->
# Settings

Each setting is a flag of the trainer, such as `--actor.adam.lr 1e-5`, and a key under `trainer:` in a task.
The trainer's `--help` shows the usual ones, `--help WORD` searches them, and `--help all` adds their other names.
Give `--task` or `--plugin` too, to see the flags of plugins.
{DEFAULTS_NOTE}
A derived value follows from the model and the machine, as [memory.md](memory.md) describes."""


def settings_page() -> str:
    flags = described_flags(build_parser())
    parts = [OPENING]
    for heading, group in groupby(flags, lambda flag: flag.heading):
        members = list(group)
        repeated = [flag for flag in members if flag.name.startswith("critic.") and _as_policys(flag) in flags]
        rows = [_row(flag) for flag in members if flag not in repeated]
        parts.append(f"## {heading if heading == 'vLLM' else heading[0].upper() + heading[1:]}")
        parts.append("\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows]))
        if repeated:
            parts.append(f"These are like the policy's: {', '.join(f'`{flag.name}`' for flag in repeated)}.")
    return "\n\n".join(parts)


def _as_policys(flag: FlagHelp) -> FlagHelp:
    return replace(flag, heading="the policy", name=flag.name.replace("critic.", "actor.", 1))


def _row(flag: FlagHelp) -> str:
    meaning = f"{flag.description} ({flag.limits})" if flag.limits else flag.description
    return f"| `{flag.name}` | {flag.default or 'unset'} | {meaning} |"


if __name__ == "__main__":
    print(settings_page())
