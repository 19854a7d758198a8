"""The keys of a task file. Their docstrings become the descriptions in the published JSON Schema."""

from __future__ import annotations

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema, field_validator, model_validator

from c3.tasks.episode_keys import EpisodeKeys
from c3.tasks.keys import Count, NotNegative, Positive, Section, Text


def _whole(value: object) -> object:
    return int(value) if isinstance(value, str) and value.strip().isdecimal() else value


def _label(name: str) -> str:
    if "/" in name:
        raise ValueError("it labels metrics such as eval/NAME/accuracy, so it cannot hold a '/'")
    return name


def _given(value: object) -> object:
    if value is None or value == "" or value == []:
        raise ValueError("it has no value; give it one, or remove the key")
    return value


_VERIFIER = {"type": ["string", "object"]}
Verifiers = Annotated[
    object, AfterValidator(_given), WithJsonSchema({"anyOf": [_VERIFIER, {"type": "array", "items": _VERIFIER}]})
]

_HUB_KEYS = {"config", "revision", "data_files", "streaming"}
_FILE_KEYS = {"columns", "json_columns", "skip_invalid"}
_EVERY_SET = {"name", "weight", "limit", "verifier", "system_prompt"}
# What each kind of set takes. The first kind whose key is present is the set's kind.
_KEYS_BY_KIND = {
    "holdout": {"name"},
    "episodes": {"seed"} | _EVERY_SET - {"limit"},
    "generate": {"count", "seed", "split", "options"} | _EVERY_SET,
    "modebench": {"path", "split"} | _EVERY_SET,
    "path": {"split"} | _HUB_KEYS | _FILE_KEYS | _EVERY_SET,
}


class DatasetSpec(Section):
    """A train set or an eval suite. It has one of `path`, `generate`, `modebench`, `episodes` and `holdout`."""

    path: Text | None = None
    """A data file, a folder, or a data set's id on the Hugging Face Hub."""
    generate: Text | None = None
    """A built-in generator; `c3 data list` names them."""
    modebench: Text | None = None
    """A frozen ModeBench configuration. With `path`, it is read from that folder."""
    episodes: Count | None = None
    """This many numbered episodes of an environment that poses its own prompts."""
    holdout: Positive | None = None
    """For an eval suite: this many prompts, or below 1 this share of them, are moved out of the train sets."""
    name: Annotated[Text, AfterValidator(_label)] | None = None
    """Labels the set's metrics. By default the file's or generator's name."""
    weight: Positive = 1.0
    """The set's share under the sampling modes `interleave` and `merge_epoch`."""
    limit: Count | None = None
    """Keep only the first rows."""
    split: Text | None = None
    """`train` by default; for an eval suite that is generated or from ModeBench, the held-out split."""
    config: Text | None = None
    """The configuration of a Hub data set, or the subfolder of a local one."""
    revision: Text | None = None
    """The commit, tag or branch of a Hub data set."""
    data_files: str | list[str] | dict[str, str | list[str]] | None = None
    """Files or patterns inside the Hub data set or folder; a mapping gives them by split."""
    streaming: bool = False
    """Read a Hub data set as it arrives, so that `limit` saves the download."""
    count: Count | None = None
    """How many rows to generate; 512 by default."""
    seed: int | None = None
    """The seed of the generator or of the episodes; 0 by default."""
    options: dict[str, object] = {}
    """The generator's own options."""
    verifier: Verifiers = None
    """Replaces the environment's verifier for this set."""
    system_prompt: str | None = None
    """Replaces the environment's system prompt for this set."""
    columns: dict[str, Text] = {}
    """Our name for a column, and the file's: `{question: Frage}`. Dots lead into nested fields."""
    json_columns: list[str] = []
    """Further columns that hold JSON text, for your own verifier."""
    skip_invalid: bool = False
    """Leave out and report the rows that cannot be posed or judged, rather than refuse the set."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_suit_kind(self) -> Self:
        kind = next((kind for kind in _KEYS_BY_KIND if kind in self.given()), None)
        if kind is None:
            raise ValueError("it needs one of the keys path, generate, modebench, episodes and holdout")
        if idle := sorted(self.given() - _KEYS_BY_KIND[kind] - {kind}):
            raise ValueError(f"'{idle[0]}' has no effect beside '{kind}'; remove one of them")
        if self.holdout and self.holdout > 1 and not self.holdout.is_integer():
            raise ValueError(f"holdout is a whole number of prompts or a share below 1, not {self.holdout}")
        return self


class Environment(EpisodeKeys):
    """The data, and how answers are judged."""

    env_name: Literal["MathEnv", "CodeEnv"] | None = None
    """The C3 paper's environments: they choose the verifier, and how teammates' messages are cleaned."""
    verifier: Verifiers = None
    """A name or import path, a mapping of `name` and options, or a list of those with `weight` and `label`."""
    data_sources: dict[Text, Verifiers] = {}
    """The verifier of the rows of each `data_source`, by its name or by a pattern such as `numina_*`."""
    accuracy_from: Text | None = None
    """The label of the reward that decides accuracy, where a row has several. By default the first."""
    train_datasets: list[DatasetSpec] = []
    eval_suites: list[DatasetSpec] = []
    system_prompt: str | None = None
    """A system message for every prompt that has none."""
    columns: dict[str, Text] = {}
    """As a data set's `columns`, for every file and Hub set that has none of its own."""
    sampling_mode: Literal["concat", "interleave", "merge_epoch"] = "concat"
    """`concat` takes each row once. `interleave` mixes by weight, repeating small sets; `merge_epoch` mixes anew."""
    mix_seed: int = 42
    """Seeds the mix and the shuffle."""
    reshuffle_each_epoch: bool | None = None
    """True by default, but false with `env_name`, as in the paper."""
    reward_mode: Literal["strict", "vote_binary", "avg_per_answer"] = "strict"
    """How the answers of several roles make one reward."""
    diversity_bonus: NotNegative = 0.0
    """The weight of the verifiers' group rewards, such as ModeBench's for rarer correct modes."""
    math_backend: Literal["simple", "marft"] | None = None
    """`simple` compares normalised text and fractions; `marft` compares symbolically, through math-verify."""
    use_math_verify: bool | None = None
    """True compares symbolically, whatever `math_backend` says."""
    code_timeout: Positive | None = None
    """Seconds that a program may run on one test: the code verifier's `time_limit`."""
    episode_length: Annotated[Literal[1], BeforeValidator(_whole)] = 1
    """The C3 paper's key, which is always 1. For more, see `max_turns` and `mas.rounds`."""

    @property
    def names_verifier(self) -> bool:
        sets = (*self.train_datasets, *self.eval_suites)
        is_named = self.verifier or self.env_name or self.data_sources
        return bool(is_named or any(s.verifier or s.generate or s.modebench for s in sets))

    @field_validator("train_datasets", "eval_suites", mode="before")
    @classmethod
    def _as_list(cls, value: object) -> object:
        return [value] if isinstance(value, str | dict) else [] if value is None else value

    @model_validator(mode="after")
    def _keys_take_effect(self) -> Self:
        if any(spec.holdout for spec in self.train_datasets):
            raise ValueError("'holdout' belongs under eval_suites, not train_datasets")
        if not self.poses_prompts and any(spec.episodes for spec in (*self.train_datasets, *self.eval_suites)):
            raise ValueError("a set of 'episodes' has no prompts, so it needs 'gym' or 'environment_factory'")
        if any(spec.weight != 1 for spec in self.eval_suites):
            raise ValueError("'weight' has no effect on an eval suite; remove it")
        if self.sampling_mode == "concat" and len({spec.weight for spec in self.train_datasets}) > 1:
            raise ValueError("'weight' has no effect under sampling_mode concat; set sampling_mode: merge_epoch")
        for key in ("train_datasets", "eval_suites"):
            names = [spec.name for spec in getattr(self, key) if spec.name]
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"two of the {key} are named '{repeated[0]}'")
        return self


class Roles(Section):
    roles_path: Text
    """The role file."""
    rounds: Count = 1
    """How often each role speaks, unless a role's `stop_when` ends the episode first."""


class TaskFile(Section):
    """An openrlhf-c3 task: the model, the data, the verifier and any trainer setting."""

    version: Annotated[Literal[1], BeforeValidator(_whole)] = 1
    """The version of this format."""
    experiment_name: Text | None = None
    """By default the file's name."""
    model: Text | None = None
    """A model's id on the Hugging Face Hub, or its folder."""
    recipe: Text | None = None
    """A paper's settings. The task's own keys and the command line override them."""
    plugins: list[Text] = []
    """Trainer plugins, each `module:Class` or `file.py:Class`."""
    mas: Roles | None = None
    """A team of roles. Without it there is one agent."""
    environment: Environment
    c3: dict[str, object] | None = None
    """Settings of the multi-agent algorithms."""
    trainer: dict[str, object] | None = None
    """Any flag of the trainer, nested or dotted. The command line overrides it."""
