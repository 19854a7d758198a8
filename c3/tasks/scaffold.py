"""Writes the commented task that `c3 init` offers for a data file."""

from __future__ import annotations

import json
from collections.abc import Mapping

_BATCH = 8
_MOST_HELD_OUT = 32
_NEW_TOKENS = {"ifeval": 64, "modebench": 64, "code": 128}


def task_text(
    *,
    name: str,
    data: str,
    model: str,
    verifiers: list[str],
    options: Mapping[str, object],
    columns: Mapping[str, str],
    prompts: int,
    data_sources: Mapping[str, str],
    of_set: Mapping[str, object],
    names_verifier: bool,
) -> str:
    """`data` is relative to the task file, and has `prompts` different prompts, which `verifiers` judge.

    `of_set` holds the train set's keys beside its path. Without `names_verifier`, each row's source decides.
    """
    held_out = min(_MOST_HELD_OUT, max(1, prompts // 5)) if prompts > 1 else 0
    batch = min(_BATCH, prompts - held_out)
    new_tokens = max(_NEW_TOKENS.get(verifier, 96) for verifier in verifiers)
    if options:
        verifier = f"verifier: {json.dumps({'name': verifiers[0], **options}, ensure_ascii=False)}"
    elif len(verifiers) == 1 and names_verifier:
        verifier = f"verifier: {_quoted(verifiers[0])}"
    else:
        verifier = f"verifier: auto  # each row has its own here: {', '.join(map(_quoted, verifiers))}"
    if data_sources:
        verifier += f"\n  data_sources: {_mapping(data_sources)}"
    if "judge" in verifiers:
        verifier += "\n  # Set C3_JUDGE_BASE_URL and C3_JUDGE_MODEL, or give the judge `base_url` and `model` here."
    keys = "".join(f"\n      {key}: {json.dumps(value)}" for key, value in of_set.items())
    mapping = f"columns: {_mapping(columns)}" if columns else "# columns: {prompt: my_question, answer: my_answer}"
    suite = "{name: heldout, holdout: %d}"
    suites = f"eval_suites:\n    - {suite % held_out}" if held_out else f"# eval_suites: [{suite % _MOST_HELD_OUT}]"
    return f"""\
# Train with: python -m openrlhf.cli.train_ppo_ray --task THIS_FILE
# Paths are relative to this file. Flags on the command line override it.
version: 1
experiment_name: {_quoted(name)}
# An id on the Hugging Face Hub, or a folder.
model: {_quoted(model)}

environment:
  # What judges an answer: a built-in verifier such as math or code, or your own as file.py:function.
  {verifier}
  # Our name for a column, and your file's.
  {mapping}
  # system_prompt: You are a careful assistant.
  train_datasets:
    - path: {_quoted(data)}{keys}
  # These prompts are taken out of the train set. For a test file of your own: {{name: test, path: test.jsonl}}
  {suites}

# Sized for a small model on a CPU. Any flag of the trainer can stand here.
trainer:
  max_steps: 20  # the data is repeated if that takes more than one pass
  rollout.batch_size: {batch}  # prompts per step
  rollout.n_samples_per_prompt: 8
  rollout.max_new_tokens: {new_tokens}
  data.max_len: 2048  # prompt and answer together; longer prompts are left out and counted
  actor.adam.lr: 2e-5
  eval.steps: 10
  ckpt.save_steps: 10
"""


def _mapping(pairs: Mapping[str, str]) -> str:
    return f"{{{', '.join(f'{_quoted(key)}: {_quoted(value)}' for key, value in pairs.items())}}}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
