"""The trainer's help: the usual flags on one screen, all of them, or those that mention a word."""

from __future__ import annotations

import argparse
import difflib
import re
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from openrlhf.settings.catalog import ENTRIES
from openrlhf.utils.errors import UsageError

USUAL = {
    "the run": (
        "task",
        "actor.model_name_or_path",
        "run_dir",
        "max_steps",
        "from",
        "dry_run",
        "plan_for",
        "preset",
        "recipe",
    ),
    "sampling": (
        "rollout.batch_size",
        "rollout.n_samples_per_prompt",
        "rollout.max_new_tokens",
        "data.max_len",
        "rollout.temperature",
        "data.chat_template_kwargs",
    ),
    "learning": (
        "actor.adam.lr",
        "algo.kl.init_coef",
        "algo.dynamic_filtering_enable",
        "ds.lora.rank",
        "train.num_episodes",
        "train.async_enable",
        "train.seed",
    ),
    "results": ("eval.steps", "ckpt.save_steps", "ckpt.best_metric_key", "logger.wandb.enable"),
}
DEFAULTS_NOTE = "Defaults are those of a run with a task. Without one, upstream's flags have upstream's defaults."
_MORE = "--help all lists every flag, and --help WORD those that mention a word, such as lora, kl or memory."
_FLAG_WIDTH = 34


@dataclass(frozen=True)
class FlagHelp:
    heading: str
    name: str
    values: str
    """What follows the flag, such as `N`."""
    description: str
    default: str
    """Empty where the description says it."""
    limits: str
    """Its choices or its range."""
    other_names: tuple[str, ...]


def described_flags(parser: argparse.ArgumentParser) -> list[FlagHelp]:
    """Every flag of the parser, plugins' first, in the order of their headings."""
    return [
        _describe("plugins" if group is parser._optionals else group.title or "plugins", action)
        for group in parser._action_groups
        for action in group._group_actions
        if action.option_strings and action.dest != "help" and action.help != argparse.SUPPRESS
    ]


def help_text(parser: argparse.ArgumentParser, words: Sequence[str]) -> str:
    """What `--help WORDS` prints."""
    flags = described_flags(parser)
    if not words:
        named = {name: replace(flag, name=name) for flag in flags for name in (flag.name, *flag.other_names)}
        lines = [f"usage: {parser.format_usage().partition(' ')[2].strip()}"]
        for heading, names in USUAL.items():
            lines += [f"{heading}:", *(_line(named[name], is_brief=True) for name in names)]
        return "\n".join([*lines, "", _MORE])
    if list(words) != ["all"]:
        flags = _mentioning(flags, words)
    sections = [
        "\n".join([f"{heading}:", *map(_line, members)]) for heading, members in groupby(flags, lambda f: f.heading)
    ]
    return "\n\n".join([*sections, DEFAULTS_NOTE])


def _describe(heading: str, action: argparse.Action) -> FlagHelp:
    name, *aliases = (option.removeprefix("--") for option in action.option_strings)
    entry = ENTRIES.get(name)
    description = (action.help or "").replace("%(default)s", str(action.default)).replace("%%", "%")
    is_negation = action.nargs == 0 and action.const is False
    one = str(action.metavar or ("NAME" if action.choices else "VALUE"))
    count = 1 if action.nargs in (None, "?") else action.nargs
    choices = f"one of {', '.join(map(str, action.choices))}" if action.choices else ""
    return FlagHelp(
        heading=heading,
        name=name,
        values=" ".join([one] * count) if isinstance(count, int) else f"{one} ...",
        description=description,
        default="" if "unset, " in description else _shown(False if is_negation else action.default),
        limits=choices or (entry.usage.within.words if entry else ""),
        other_names=tuple(other for other in aliases if other.replace("-", "_") != name),
    )


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple | list):
        value = " ".join(map(_shown, value))
    if isinstance(value, float):
        return f"{value:g}".replace("e-0", "e-")
    return "none" if value is None or value == "" else str(value)


def _line(flag: FlagHelp, is_brief: bool = False) -> str:
    default = "" if not flag.default or (is_brief and flag.default in ("none", "off")) else f"default: {flag.default}"
    others = ", ".join(f"--{name}" for name in flag.other_names)
    notes = default if is_brief else "; ".join(filter(None, (flag.limits, default, others and f"also {others}")))
    text = (flag.description or "its plugin does not describe it") + (f" ({notes})" if notes else "")
    head, indent = f"  --{flag.name} {flag.values}".rstrip(), " " * (_FLAG_WIDTH + 2)
    width = max(shutil.get_terminal_size((120, 40)).columns, 72)
    body = textwrap.fill(text, width, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)
    return head + body[len(head) :] if len(head) <= _FLAG_WIDTH else f"{head}\n{body}"


def _mentioning(flags: list[FlagHelp], words: Sequence[str]) -> list[FlagHelp]:
    """Each word must begin a word of the flag's names, heading, description or choices."""
    texts = {flag: _searched_text(flag) for flag in flags}
    patterns = [re.compile(rf"(?<![a-z0-9]){re.escape(word.lower().replace('-', '_').strip('_'))}") for word in words]
    if found := [flag for flag, text in texts.items() if all(pattern.search(text) for pattern in patterns)]:
        return found
    known = set(re.findall(r"[a-z0-9]+", " ".join(texts.values())))
    close = [
        match for word in words if word.lower() not in known for match in difflib.get_close_matches(word, known, 1)
    ]
    hint = f" Did you mean '{close[0]}'?" if close else ""
    raise UsageError(f"no flag mentions '{' '.join(words)}'.{hint} --help all lists every flag")


def _searched_text(flag: FlagHelp) -> str:
    old_names = ENTRIES[flag.name].old_names if flag.name in ENTRIES else []
    parts = (flag.name, *flag.other_names, *old_names, flag.heading, flag.description, flag.limits)
    return " ".join(parts).lower().replace("-", "_")
