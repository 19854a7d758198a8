"""Chooses the settings that the user left open: the fastest ones that leave a margin."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter

from openrlhf.memory.engines import cached_tokens, vllm_needs
from openrlhf.memory.estimate import estimate
from openrlhf.memory.layout import GENERATE, PHASES, SAVE, SYNC, Choice, Layout
from openrlhf.settings import Settings

GPU_TARGET = 0.9
"""The share of a GPU that derived settings fill. The rest is for fragmentation and the estimate's error."""

FLAGS = {
    "tokens": "train.max_tokens_per_gpu",
    "checkpointing": "actor.gradient_checkpointing_enable",
    "states_sleep": "ds.enable_sleep",
    "vllm_share": "vllm.gpu_memory_utilization",
    "vllm_sequences": "vllm.max_num_seqs",
    "vllm_tokens": "vllm.max_num_batched_tokens",
}
_CPU_TOKENS = (800, 400, 200)
_CPU_TOKENS_FOR_EPISODES = 2048
"""Each pass computes the prompt again, and its tools' descriptions make that long."""
_MOST_TOKENS, _TOKEN_STEP = 16384, 1024
_AMPLE_TOKENS = 8192
"""A smaller pass shares fewer prompts and reduces gradients more often, which can cost more than checkpointing."""
_TARGET_WITHOUT_CHECKPOINTING = 0.8
"""Activations then fill most of a GPU, in sizes that change with every pass and so fragment it."""
_VLLM_LIMITS = ((1024, 16384, 256), (512, 16384, 128), (256, 8192, 8), (64, 2048, 0))
"""Sequences and tokens a step, and how many of the longest rows the cache must then hold.

Larger steps take their memory from the cache, and sequences that it cannot hold only evict one another.
"""
_SHARE_BESIDE_TRAINING = 0.3
_FEW_SEQUENCES = 8


def blind_choice(layout: Layout) -> Choice:
    """Careful settings for a model or a GPU whose size is unknown."""
    args = layout.args
    if layout.device == "cpu":
        return _with_fixed(args, Choice(_CPU_TOKENS[0], False, False, 0.5, 128, 2048))
    share = 0.5 if args.train.colocate_all else 0.9
    return _with_fixed(args, Choice(max(layout.row, _AMPLE_TOKENS), True, not args.ds.lora.rank, share, 256, 8192))


def leanest_choice(layout: Layout) -> Choice:
    """If this does not fit, nothing does."""
    return min((_leanest(layout, sleeps) for sleeps in _sleep_options(layout)), key=lambda own: _load(layout, own))


def fits(layout: Layout, choice: Choice) -> bool:
    return all(place.fits for place in estimate(layout, choice)) and not starved_policies(layout, choice)


def starved_policies(layout: Layout, choice: Choice) -> list[str]:
    """Those for which vLLM would refuse to start, as its share leaves no room for one whole sequence."""
    if not (_has_vllm_on_gpus(layout) and layout.gpu_bytes):
        return []
    return [name for name in layout.policies if cached_tokens(layout, choice, name) < layout.args.data.max_len]


def derive(layout: Layout) -> Choice:
    if layout.device == "cpu":
        first = blind_choice(layout)
        leaner = (_with_fixed(layout.args, replace(first, tokens=size, checkpointing=True)) for size in _CPU_TOKENS)
        has_episodes = any(spec.is_multi_turn for spec in layout.policies.values())
        larger = [_with_fixed(layout.args, replace(first, tokens=_CPU_TOKENS_FOR_EPISODES))] * has_episodes
        return next((choice for choice in (*larger, first, *leaner) if fits(layout, choice)), leanest_choice(layout))
    if not layout.gpu_bytes:
        return blind_choice(layout)
    choices = [_fastest(layout, sleeps) for sleeps in _sleep_options(layout)]
    fitting = [choice for choice in choices if fits(layout, choice)]
    if len(fitting) < 2:
        return fitting[0] if fitting else leanest_choice(layout)
    awake, asleep = fitting
    return asleep if _gains_from_sleep(layout, awake, asleep) else awake


def _gains_from_sleep(layout: Layout, awake: Choice, asleep: Choice) -> bool:
    """Sleep moves the optimizer to the host and back in every step, and under ZeRO-3 it needs a compiler."""
    if _gpu_load(layout, awake) > GPU_TARGET >= _gpu_load(layout, asleep):
        return True
    for policy in layout.policies:
        held, samples = cached_tokens(layout, awake, policy), layout.samples_an_engine(policy)
        enough = min(_FEW_SEQUENCES, samples) if layout.args.ds.zero_stage == 3 else samples / 2
        if held < enough * layout.row and cached_tokens(layout, asleep, policy) > 1.5 * held:
            return True
    return False


def _fastest(layout: Layout, sleeps: bool) -> Choice:
    leanest = _leanest(layout, sleeps)
    bases = [leanest]
    if _has_vllm_on_gpus(layout) and layout.args.train.colocate_all and not layout.args.vllm.enable_sleep:
        # The engine and the passes compete for memory, so the engine gets a fair share first.
        bases.insert(0, replace(leanest, vllm_share=max(leanest.vllm_share, _SHARE_BESIDE_TRAINING)))
    # A phase that is over the target whatever the passes are does not hold them back.
    phases = tuple(phase for phase in PHASES if phase not in (GENERATE, SYNC, SAVE))

    def has_margin(choice: Choice) -> bool:
        return _gpu_load(layout, choice, phases) <= (
            GPU_TARGET if choice.checkpointing else _TARGET_WITHOUT_CHECKPOINTING
        )

    choice = next(filter(has_margin, (choice for base in bases for choice in _passes(layout, base))), leanest)
    return _with_engine_grown(layout, choice) if _has_vllm_on_gpus(layout) else choice


def _passes(layout: Layout, base: Choice) -> Iterator[Choice]:
    """From the fastest to the leanest."""
    sizes = [*range(_MOST_TOKENS, layout.row, -_TOKEN_STEP), layout.row]
    fixed = layout.args.actor.gradient_checkpointing_enable
    for checkpointing in (False, True) if fixed is None else (fixed,):
        for tokens in sizes:
            if checkpointing or fixed is not None or tokens >= _AMPLE_TOKENS:
                yield _with_fixed(layout.args, replace(base, tokens=tokens, checkpointing=checkpointing))


def _with_engine_grown(layout: Layout, choice: Choice) -> Choice:
    """Give vLLM what is free while it is awake, and the largest batches that its cache can serve."""
    args, size = layout.args, layout.gpu_bytes or 0
    engines = {slot for group in layout.placement.engines.values() for slots in group for slot in slots}
    places = [place for place in estimate(layout, choice) if place.is_gpu and engines & set(place.indices)]
    used = max(place.total(GENERATE) if args.vllm.enable_sleep else place.peak for place in places)
    share = choice.vllm_share + max(0, math.floor(100 * (GPU_TARGET - used / size))) / 100
    grown = _with_fixed(args, replace(choice, vllm_share=round(share, 2)))
    for sequences, tokens, rows in _VLLM_LIMITS:
        grown = _with_fixed(args, replace(grown, vllm_sequences=sequences, vllm_tokens=tokens))
        needed = max(rows * layout.row, args.data.max_len)
        if all(cached_tokens(layout, grown, policy) >= needed for policy in layout.policies):
            break
    most = max(grown.vllm_sequences * layout.row, args.data.max_len)
    return _with_fixed(args, replace(grown, vllm_share=min(grown.vllm_share, _share_for(layout, grown, most))))


def _leanest(layout: Layout, sleeps: bool) -> Choice:
    tokens = layout.row if layout.device == "cuda" else _CPU_TOKENS[-1]
    choice = replace(blind_choice(layout), tokens=tokens, checkpointing=True, states_sleep=sleeps)
    if _has_vllm_on_gpus(layout) and layout.gpu_bytes:
        sequences, step_tokens, _ = _VLLM_LIMITS[-1]
        choice = _with_fixed(layout.args, replace(choice, vllm_sequences=sequences, vllm_tokens=step_tokens))
        choice = replace(choice, vllm_share=_share_for(layout, choice, layout.args.data.max_len))
    return _with_fixed(layout.args, choice)


def _share_for(layout: Layout, choice: Choice, tokens: int) -> float:
    size = layout.gpu_bytes or 0
    return max(vllm_needs(layout, choice, policy).share_for(tokens, size) for policy in layout.policies)


def _sleep_options(layout: Layout) -> tuple[bool, ...]:
    fixed = layout.args.ds.enable_sleep
    return (False, True) if fixed is None else (fixed,)


def _has_vllm_on_gpus(layout: Layout) -> bool:
    return layout.device == "cuda" and layout.placement.engine == "vllm"


def _load(layout: Layout, choice: Choice) -> tuple[bool, float]:
    places = estimate(layout, choice)
    return not all(place.fits for place in places), max(place.load for place in places)


def _gpu_load(layout: Layout, choice: Choice, phases: tuple[str, ...] = PHASES) -> float:
    """Of the fullest GPU that runs passes."""
    ranks = {slot for slots in layout.placement.ranks.values() for slot in slots}
    places = [place for place in estimate(layout, choice) if place.is_gpu and ranks & set(place.indices)]
    return max(place.total(phase) for place in places for phase in phases) / (layout.gpu_bytes or math.inf)


def fixed_fields(args: Settings) -> list[str]:
    """The fields of a choice that the user, or the placement, has set."""
    return [name for name, flag in FLAGS.items() if attrgetter(flag)(args) is not None]


def _with_fixed(args: Settings, choice: Choice) -> Choice:
    fixed = fixed_fields(args)
    choice = replace(choice, **{name: attrgetter(FLAGS[name])(args) for name in fixed})
    # vLLM wants room in a step for one token of every sequence.
    if "vllm_tokens" not in fixed:
        return replace(choice, vllm_tokens=max(choice.vllm_tokens, choice.vllm_sequences))
    if "vllm_sequences" not in fixed:
        return replace(choice, vllm_sequences=min(choice.vllm_tokens, choice.vllm_sequences))
    return choice
