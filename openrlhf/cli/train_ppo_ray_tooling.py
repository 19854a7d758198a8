"""The trainer's flags: upstream's and ours, read alike from a command line and from a file, without torch."""

from __future__ import annotations

import argparse
import difflib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

from openrlhf.cli import legacy_flags, upstream_train_ppo_ray
from openrlhf.utils.errors import UsageError

SAVINGS = {
    "shared_prefix": "compute each sample's prompt again",
    "response_logits": "use upstream's forward pass, with logits for every token; implies no_shared_prefix",
    "reuse_log_probs": "always make a pass for the old log-probs",
    "skip_rows": "train on rows that cannot contribute, too",
    "fast_decode": "generate through the model's own forward pass",
    "fused_step": "leave DeepSpeed's optimizer step as it is",
    "shared_process": "give the transformers engine a process of its own",
    "allocator": "leave the memory allocator as it is",
}
_A_MAPPING = 'a mapping such as {"enable_thinking": false}'
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class FlagError(UsageError):
    def __init__(self, flag: str, problem: str) -> None:
        super().__init__(f"--{flag}: {problem}")
        self.flag = flag
        self.problem = problem


def json_mapping(text: str) -> dict[str, Any]:
    """The type of a flag that takes a mapping: JSON on a command line, and a plain mapping in a file."""
    if not isinstance(mapping := json.loads(text), dict):
        raise ValueError(text)
    return mapping


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="python -m openrlhf.cli.train_ppo_ray",
        usage="%(prog)s --task FILE [FLAG ...]",
        parents=[upstream_train_ppo_ray.build_parser()],
        add_help=False,
    )
    add = parser.add_argument_group("added by openrlhf-c3").add_argument
    add("--trust_remote_code", action="store_true", help="run code from the model's repository")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto")
    add("--rollout.engine", choices=["auto", "vllm", "transformers"], default="auto", help="auto: vLLM on a GPU")

    add = parser.add_argument_group("with a task").add_argument
    add("--run_dir", "--run-dir", help="the run folder; an existing run is resumed (default: runs/TASK-TIME)")
    add("--run_id", help="the run folder's name under runs/")
    add("--max_steps", "--max-steps", type=int, help="train for this many steps, repeating the data if needed")
    add("--dry_run", "--dry-run", action="store_true", help="check the task and every row, and print the plan")
    add(
        "--plan_for",
        "--plan-for",
        metavar="GPUS",
        help="a dry run for a cluster such as 2x80GB, or 4x8x80GB in 4 nodes",
    )
    add("--preset", help="a packaged hardware preset (one_gpu, two_gpus, multi_node) or a file of settings")
    add("--plugin", nargs="+", default=[], help="trainer plugins, as module:Class or file.py:Class")
    add("--rollout.top_k", type=int, default=-1, help="sample among the K likeliest tokens (-1: all)")
    add("--rollout.sync_check_steps", type=int, default=100, help="steps between checks of the weight sync (0: never)")
    add("--cluster.wait_seconds", type=float, default=120, help="how long to wait for GPUs that other jobs hold")
    add("--cluster.no_memory_check", action="store_true", help="start even if the memory plan does not fit")
    add("--vllm.max_num_seqs", type=int, help="samples that a vLLM engine decodes at once (default: by the GPU)")
    add("--vllm.max_num_batched_tokens", type=int, help="tokens in one step of a vLLM engine (default: by the GPU)")
    add("--ds.lora.sync", choices=["adapter", "merged"], default="adapter", help="what the engines are sent of LoRA")
    add("--train.model_dropout", action="store_true", help="keep the dropout of the model's config on in updates")
    add("--logger.wandb.enable", action="store_true", help="log to W&B with the key in WANDB_API_KEY")
    add("--speed.off", action="store_true", help="switch every saving off")
    for saving, effect in SAVINGS.items():
        add(f"--speed.no_{saving}", action="store_true", help=effect)
    return parser


class Flags:
    """Reads settings under any accepted spelling into typed values under their dotted names."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self.parser = parser
        self.actions = {option[2:]: action for action in parser._actions for option in action.option_strings}

    def names(self) -> list[str]:
        return [*self.actions, *legacy_flags.RENAMED, *legacy_flags.SWITCHES]

    def defaults(self) -> dict[str, Any]:
        return vars(self.parser.parse_args([]))

    def targets(self, name: str) -> list[argparse.Action]:
        """The flags that a spelling sets."""
        if name in self.actions:
            return [self.actions[name]]
        if name in legacy_flags.RENAMED:
            return [self.actions[new] for new in legacy_flags.RENAMED[name].split()]
        if name in legacy_flags.REMOVED:
            raise FlagError(name, f"this OpenRLHF 0.9 flag has no equivalent; {legacy_flags.REMOVED[name]}")
        raise FlagError(name, f"unknown setting. Did you mean '{self._nearest(name)}'?")

    def from_command_line(self, argv: Sequence[str]) -> dict[str, Any]:
        """Only the flags that were given. A switch takes an optional `true` or `false`."""
        given: dict[str, Any] = {}
        for name, words in split_flags(argv):
            name = self._expand(name)
            value: Any = words[0] if len(words) == 1 else words
            if not words and (name in legacy_flags.SWITCHES or self.targets(name)[0].nargs == 0):
                value = True
            given |= self._read(name, value)
        return given

    def from_mapping(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Keys may be nested or dotted. Two keys may not give one setting different values."""
        given: dict[str, Any] = {}
        for name, value in self._leaves(settings):
            for flag, typed in self._read(name, value).items():
                if given.setdefault(flag, typed) != typed:
                    raise FlagError(name, f"{flag} is set twice, to {given[flag]!r} and to {typed!r}")
        return given

    def _leaves(self, settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
        for key, value in settings.items():
            name = f"{prefix}{key}"
            if isinstance(value, Mapping) and not (name in self.actions and self.actions[name].type is json_mapping):
                yield from self._leaves(value, f"{name}.")
            else:
                yield name, value

    def _read(self, name: str, value: Any) -> dict[str, Any]:
        if name in legacy_flags.SWITCHES:
            return dict(legacy_flags.SWITCHES[name]) if _boolean(name, value) else {}
        return {action.dest: _typed(name, action, value) for action in self.targets(name)}

    def _expand(self, name: str) -> str:
        """Upstream's parser takes any unambiguous beginning of a flag."""
        longer = [known for known in self.actions if known.startswith(name)]
        is_known = name in self.names() or name in legacy_flags.REMOVED
        return longer[0] if len(longer) == 1 and not is_known else name

    def _nearest(self, name: str) -> str:
        endings = [known for known in self.actions if known.endswith(f".{name.lower()}")]
        return (endings or difflib.get_close_matches(name.lower(), self.names(), n=1, cutoff=0))[0]


def split_flags(argv: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each flag's name with the words that follow it."""
    flags: list[tuple[str, list[str]]] = []
    for word in argv:
        if word.startswith("--") and " " not in word.partition("=")[0]:
            name, equals, value = word[2:].partition("=")
            flags.append((name, [value] if equals else []))
        elif flags:
            flags[-1][1].append(word)
        else:
            raise UsageError(f"'{word}' follows no flag. Name a task file with --task")
    return flags


def _typed(name: str, action: argparse.Action, value: Any) -> Any:
    if action.nargs == 0:
        return _boolean(name, value) == action.const
    if value is None and action.default is None:
        return None
    values = list(value) if isinstance(value, list | tuple) else [value]
    if action.nargs is None:
        if len(values) > 1 and action.type in (None, str) and action.metavar == "LIST":
            values = [",".join(map(str, values))]
        if len(values) != 1:
            raise FlagError(name, f"expected one value, got {len(values)}")
        return _scalar(name, action, values[0])
    if isinstance(action.nargs, int) and len(values) != action.nargs:
        raise FlagError(name, f"expected {action.nargs} values, got {len(values)}")
    if action.nargs == "+" and not values:
        raise FlagError(name, "expected at least one value")
    return [_scalar(name, action, item) for item in values]


def _scalar(name: str, action: argparse.Action, value: Any) -> Any:
    if value is False and "off" in (action.choices or ()):
        return "off"  # YAML reads a bare `off` as a boolean
    convert: Any = action.type if callable(action.type) else str
    kind = {int: "a whole number", float: "a number", str: "text", json_mapping: _A_MAPPING}.get(
        convert, "a valid value"
    )
    if isinstance(value, Mapping):
        value = json.dumps(value, default=str)
    try:
        if value is None or isinstance(value, bool):
            raise ValueError
        typed = convert(str(int(value) if convert is int and isinstance(value, float) and value % 1 == 0 else value))
    except (ValueError, argparse.ArgumentTypeError):
        raise FlagError(name, f"expected {kind}, got {value!r}") from None
    if action.choices is not None and typed not in action.choices:
        raise FlagError(name, f"expected one of {', '.join(map(str, action.choices))}; got {value!r}")
    return typed


def _boolean(name: str, value: Any) -> bool:
    if str(value).lower() not in _BOOLEANS:
        raise FlagError(name, f"expected true or false, got {value!r}")
    return _BOOLEANS[str(value).lower()]
