"""The settings of prompts, sampling, rewards and evaluation."""

from __future__ import annotations

from typing import Literal

from openrlhf.settings.fields import COUNT, NO_TASK, NOT_NEGATIVE, POSITIVE, SHARE, Range, Section, setting

_COLUMNS = "name the column under environment.columns"


class Rollout(Section, frozen=True):
    batch_size: int = setting(8, "prompts per step", COUNT, old="rollout_batch_size")
    n_samples_per_prompt: int = setting(8, "answers that are scored for each prompt", COUNT, old="n_samples_per_prompt")
    max_new_tokens: int | None = setting(
        None, "the most tokens in a response; unset, all that data.max_len leaves", COUNT, old="generate_max_len"
    )
    temperature: float = setting(1.0, "divides the logits, in sampling and in training", POSITIVE, old="temperature")
    top_p: float = setting(
        1.0,
        "sample among the likeliest tokens that hold this much probability",
        Range("above 0 and at most 1", gt=0, le=1),
        old="top_p",
    )
    top_k: int = setting(-1, "sample among this many likeliest tokens; -1 is all", old="top_k")
    stop: tuple[str, ...] | None = setting(None, "strings that end a response, and stay in it", alias="stop")
    engine: Literal["auto", "vllm", "transformers"] = setting("auto", "what generates; auto is vLLM on a GPU")
    admission: Literal["auto", "repeatable", "free"] = setting(
        "auto",
        "when turns that waited for a tool join the batch: repeatable admits them in waves, so a seeded run repeats; "
        "free admits each at once; auto is repeatable for synchronous runs on a CPU",
    )
    vllm_generate_batch_size: int | None = setting(
        None, "prompts drawn at once to be filtered; else it replaces batch_size", COUNT, old="vllm_generate_batch_size"
    )
    micro_batch_size: int | None = setting(
        None,
        "the most rows in a pass without gradients",
        COUNT,
        alias="logprob_micro_batch_size",
        old="micro_rollout_batch_size",
    )
    max_tokens_per_gpu: int | None = setting(
        None,
        "the most tokens in a pass without gradients; unset, as in training",
        COUNT,
        old="rollout_max_tokens_per_gpu",
    )
    drop_last: bool = setting(False, "leave out the prompts at an epoch's end that do not fill a step")
    skip_prompts_without_signal: bool = setting(
        False, "in later epochs, draw a prompt less often while its responses all score the same"
    )
    carry_after_tokens: int | None = setting(
        None, "a response that has not ended after this many tokens of a step goes on in the next", COUNT
    )
    sync_check_steps: int = setting(100, "steps between checks of the weight sync; 0 is never", NOT_NEGATIVE)


class Data(Section, frozen=True):
    prompt_dataset: str | None = setting(None, "data to train on, in place of the task's sets", old="prompt_data")
    max_len: int = setting(2048, "the most tokens in a prompt and its response together", COUNT, old="max_len")
    prompt_max_len: int | None = setting(
        None, "sets data.max_len to this plus rollout.max_new_tokens", COUNT, old="prompt_max_len"
    )
    max_samples: int = setting(10**8, "the most prompts in an epoch", COUNT, old="max_samples")
    exclude_eval_prompts: bool = setting(False, "leave out the train rows whose prompt is in an eval suite")
    overlong_prompts: Literal["drop", "error"] = setting("drop", "what becomes of prompts with no room to respond")
    chat_template: str | None = setting(
        None, "a file with the chat template to use instead of the model's", alias="chat_template"
    )
    chat_template_kwargs: dict[str, object] | None = setting(
        None, 'the chat template\'s arguments, such as {"enable_thinking": false}', alias="chat_template_kwargs"
    )
    apply_chat_template: bool = setting(
        False, "pose prompts as chats, as a task always does", old="apply_chat_template"
    )
    disable_fast_tokenizer: bool = setting(False, "ask for the slow tokenizer", old="disable_fast_tokenizer")

    input_key: str = setting("input", "the column of prompts", old="input_key", refused=_COLUMNS)
    label_key: str | None = setting(None, "the column that rewards are given", old="label_key", refused=_COLUMNS)
    input_template: str | None = setting(
        None,
        "text around each prompt, with {} in its place",
        old="input_template",
        refused="use environment.system_prompt or a role file",
    )
    prompt_probs: str | None = setting(
        None, "each set's share of the mix", old="prompt_data_probs", refused="give each train set a weight"
    )
    prompt_split: str = setting(
        "train", "the split to train on", old="prompt_split", refused="give the train set a split"
    )
    image_key: str = setting("images", "the column of images", refused=NO_TASK)
    max_images_per_prompt: int = setting(0, "the most images in one prompt", refused=NO_TASK)
    dataloader_num_workers: int = setting(0, "processes that read prompts", refused=NO_TASK)


class Reward(Section, frozen=True):
    remote_url: str | None = setting(
        None, "reward servers, separated by commas, or a .py file, in place of the verifiers", old="remote_rm_url"
    )
    workers: int | None = setting(None, "verifier processes; unset, the cluster's cores, at most 32", COUNT)
    runtime_env: str | None = setting(None, "a YAML or JSON file with a Ray runtime environment for the verifiers")
    max_error_rate: float = setting(0.25, "save and stop beyond this share of error verdicts", SHARE)
    patience: float = setting(30.0, "seconds to retry reward servers that are all down")
    clip_range: tuple[float, float] = setting(
        (-10.0, 10.0), "clips each reward or, with a group baseline, each advantage", old="reward_clip_range"
    )
    normalize_enable: bool = setting(
        False, "standardise a value head's output by the mean and deviation saved with it", old="normalize_reward"
    )
    overlong_buffer_len: float | None = setting(
        None,
        "a penalty grows over this many last tokens before the length limit, or below 1 over this share of them",
        old="overlong_buffer_len",
    )
    overlong_penalty_factor: float = setting(
        1.0, "the overlong penalty at the length limit", old="overlong_penalty_factor"
    )
    stop_properly_penalty_coef: float | None = setting(
        None, "multiplies a cut-off response's reward; if negative, replaces it"
    )
    shape_last_message_only: bool = setting(False, "both penalties look only at an episode's last message")

    model_name_or_path: str | None = setting(
        None,
        "a reward model",
        old="reward_pretrain",
        refused="list {name: reward_model, model: NAME, weight: W} under environment.verifier",
    )
    num_nodes: int = setting(1, "the reward model's nodes", old="reward_num_nodes", refused=NO_TASK)
    num_gpus_per_node: int = setting(8, "its ranks on each node", old="reward_num_gpus_per_node", refused=NO_TASK)
    offload: bool = setting(False, "keep its weights in host memory", old="ref_reward_offload", refused=NO_TASK)


class Eval(Section, frozen=True):
    dataset: str | None = setting(None, "data to evaluate on, in place of the task's suites", old="eval_dataset")
    steps: int = setting(-1, "steps between evaluations; -1 leaves the first and the last", old="eval_steps")
    every_ratio: float = setting(
        0.0, "above 0, the share of the run's steps between evaluations", SHARE, alias="eval_every_ratio"
    )
    temperature: float = setting(
        0.6, "the temperature of the answers that are sampled", NOT_NEGATIVE, old="eval_temperature"
    )
    n_samples_per_prompt: int = setting(
        1, "above 1, answers sampled for pass@k beside the greedy one", COUNT, old="eval_n_samples_per_prompt"
    )
    at_start: bool = setting(True, "evaluate at step 0", alias="eval_at_start")
    only: bool = setting(False, "evaluate the initial model and exit", alias="eval_only")
    dump_path: str | None = setting(None, "the folder for the answers; unset, eval/ in the run", alias="eval_dump_path")
    split: str = setting("train", "the split to evaluate on", old="eval_split", refused="give the eval suite a split")

    def interval(self, total_steps: int) -> int:
        return max(1, round(total_steps * self.every_ratio)) if self.every_ratio else self.steps
