"""A model card from `run.json`. It takes only chosen fields, so no path, address or secret reaches it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import yaml

from c3.tasks.recorded_settings import default_settings
from openrlhf.run_folder.files import StepFile
from openrlhf.run_folder.metadata import as_recorded, read_run
from openrlhf.run_folder.record import ModelRecord, RunRecord
from openrlhf.run_folder.saved_models import SavedModel

_ALWAYS = (
    "algo.advantage.estimator algo.kl.init_coef actor.adam.lr rollout.batch_size rollout.n_samples_per_prompt "
    "rollout.max_new_tokens rollout.temperature train.seed"
).split()
_SECTIONS = ("algo.", "actor.", "critic.", "rollout.", "train.", "reward.", "c3.", "ds.lora.", "data.max_len", "recipe")
_FREE_TEXT = re.compile(r"path|url|file|model|dir|stop$")
_SCORE = re.compile(r"eval/(.+)/(accuracy|reward_mean|pass@\d+)")


def hub_id(model: ModelRecord) -> str | None:
    is_local = (model["revision"] or "").startswith("fingerprint:") or model["name"].startswith(("/", ".", "~"))
    return None if is_local else model["name"]


def model_card(saved: SavedModel, policy: str, base: str | None, is_adapter: bool) -> str:
    """`base` is the starting model's Hub id, if it has one."""
    run = read_run(saved.run_dir)
    header: dict[str, object] = {
        "library_name": "peft" if is_adapter else "transformers",
        "pipeline_tag": "text-generation",
        "tags": ["openrlhf-c3", "reinforcement-learning", *["lora"] * is_adapter],
    }
    if base:
        header |= {"base_model": base, "base_model_relation": "adapter" if is_adapter else "finetune"}
    role = f" It is the policy of the role {_code(policy)} in a team." if len(saved.policies) > 1 else ""
    average = " The weights are a moving average." if run["config"].get("train.enable_ema") else ""
    parent = run.get("parent")
    inherited = f" The run began from step {parent['step']} of the run {_name(parent['run'])}." if parent else ""
    loader = ("peft", "AutoPeftModelForCausalLM") if is_adapter else ("transformers", "AutoModelForCausalLM")
    parts = [
        f"---\n{yaml.safe_dump(header, sort_keys=False)}---",
        f"# {_name(saved.run_dir)}, step {saved.step}",
        f"This is {'a LoRA adapter for' if is_adapter else 'a fine-tune of'} {_starting_model(run, policy, base)}. "
        f"It is step {saved.step} of a run of reinforcement learning with openrlhf-c3, on the task "
        f"{_code(PurePath(run['task']['path']).stem)}.{role}{average}{inherited}",
        f'```python\nfrom {loader[0]} import {loader[1]}\n\nmodel = {loader[1]}.from_pretrained("THIS_FOLDER")\n```',
        *_evaluation(saved),
        "## Data",
        _table(["Set", "Use", "Rows", "SHA-256"], ([d["name"], d["use"], d["rows"], d["sha256"]] for d in run["data"])),
        "## Settings",
        "These are the main settings of training, and others that differ from the defaults. Paths are left out.",
        _table(["Setting", "Value"], _settings(run)),
        "## Software",
        _table(["Package", "Version"], _versions(run)),
    ]
    return "\n\n".join(parts) + "\n"


def _starting_model(run: RunRecord, policy: str, base: str | None) -> str:
    model = run["models"][policy]
    if base is None:
        return f"a local model ({_code(model['revision'] or 'no fingerprint')})"
    return _code(base) + (f" at revision {_code(model['revision'])}" if hub_id(model) and model["revision"] else "")


def _evaluation(saved: SavedModel) -> list[str]:
    """Only this step's scores are this model's."""
    rows = {row["step"]: row for row in StepFile(saved.run_dir / "metrics.jsonl").rows()}
    before, now = rows.get(0, {}), rows.get(saved.step, {})
    scores = [
        [match[1], match[2], now.get(f"eval/{match[1]}/questions"), _rounded(before.get(key)), _rounded(now[key])]
        for key in now
        if (match := _SCORE.fullmatch(key)) and f"eval/{match[1]}/questions" in now
    ]
    table = _table(["Suite", "Metric", "Questions", "Before training", f"Step {saved.step}"], scores)
    return ["## Evaluation", table if scores else "The run did not evaluate this step."]


def _settings(run: RunRecord) -> list[list[object]]:
    defaults = as_recorded(default_settings([]))
    return [
        [name, value if isinstance(value, str) else json.dumps(value)]
        for name, value in sorted(run["config"].items())
        if name in defaults and name.startswith(_SECTIONS) and value is not None
        if name in _ALWAYS or value != defaults[name]
        if isinstance(value, int | float) or not (_FREE_TEXT.search(name) or "/" in str(value))
    ]


def _versions(run: RunRecord) -> list[list[object]]:
    names = ("openrlhf-c3", "torch", "transformers", "peft", "deepspeed", "vllm")
    versions: list[list[object]] = [[name, run["packages"][name]] for name in names if name in run["packages"]]
    project = run["code"]["project"]
    if project.get("commit"):
        versions.append(["openrlhf-c3 commit", f"{project['commit']}{' with changes' * bool(project.get('dirty'))}"])
    return versions


def _name(folder: str | PurePath) -> str:
    return _code(PurePath(folder).name)


def _rounded(value: float | None) -> str | None:
    return None if value is None else f"{value:.4g}"


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = (["" if cell is None else _code(cell).replace("|", r"\|") for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in (head, ["---"] * len(head), *cells))


def _code(value: object) -> str:
    """A code span that no text can end, so that a name is never read as Markdown or HTML."""
    text = " ".join(str(value).split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"
