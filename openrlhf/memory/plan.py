"""A run's memory plan: the estimate, the settings that follow from it, and the refusal of what cannot fit."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from openrlhf.memory import tables
from openrlhf.memory.derive import FLAGS, GPU_TARGET, blind_choice, derive, fits, fixed_fields, starved_policies
from openrlhf.memory.engines import cached_tokens, vllm_needs
from openrlhf.memory.estimate import Place, estimate
from openrlhf.memory.frozen import starved_frozen_models
from openrlhf.memory.layout import PHASES, Choice, Layout
from openrlhf.memory.remedies import remedies
from openrlhf.memory.shapes import read_config, shape_of
from openrlhf.trainer.job import Job
from openrlhf.trainer.placement import Node, Placement
from openrlhf.utils.errors import UsageError

_FEW_ROWS = 4
_ONLY_AN_ESTIMATE = "This is an estimate. --cluster.no_memory_check starts the run all the same."


@dataclass(frozen=True)
class MemoryPlan:
    settings: dict[str, bool | int | float]
    """The flags that the user left open."""
    places: Sequence[Place]
    """Empty if a model's size is unknown."""
    warnings: list[str]
    notes: Sequence[str] = ()

    def lines(self) -> list[str]:
        """What `--dry_run` prints, apart from the warnings."""
        derived = ", ".join(f"{flag} {str(value).lower()}" for flag, value in self.settings.items())
        lines = [f"{'Derived':<12} {derived or 'nothing'}", *(f"{'Memory':<12} {note}" for note in self.notes)]
        return lines + [line for place in self.places for line in ("", *tables.table(place))]

    def peak_bytes(self, slot: int, *, tensors_only: bool = False) -> int:
        """Of a GPU, or on CPUs of a node. Without contexts and processes, it is what torch's allocator would report."""
        # GPUs come first, so a node is found only if there are none.
        place = {
            index: place for place in self.places if place.is_gpu == self.places[0].is_gpu for index in place.indices
        }
        parts = [part for part in place[slot].parts if part.is_tensors or not tensors_only]
        return max(sum(part.bytes for part in parts if phase in part.phases) for phase in PHASES)


def plan_memory(job: Job, placement: Placement, nodes: Sequence[Node], *, longest_row: int | None = None) -> MemoryPlan:
    """Raise `UsageError`, with changes that would fit, if the run cannot.

    The placement's settings and `ds.param_dtype` must be in `job.args`. `longest_row` is the longest prompt plus
    `rollout.max_new_tokens`; without it, rows are taken to fill `data.max_len`.
    """
    args = job.args
    layout = Layout(args, placement, nodes, job.policies, {}, job.text_critic_updates > 0, longest_row, job.frozen)
    shapes, trusted = {}, args.trust_remote_code
    for model in job.models:
        try:
            config = read_config(model, may_fetch=bool(args.plan_for or not args.dry_run), trust_remote_code=trusted)
            shapes[model] = shape_of(config, trust_remote_code=trusted)
        except (OSError, ValueError, ImportError) as error:
            problem = f"the size of '{model}' is unknown: {str(error).strip().splitlines()[0]}"
            if args.plan_for:
                raise UsageError(problem) from error
            return MemoryPlan(_settings(layout, blind_choice(layout)), [], [f"memory was not planned, as {problem}"])

    layout = replace(layout, shapes=shapes)
    for policy, width in itertools.product(
        job.policies, {args.vllm.tensor_parallel_size, args.ds.tensor_parallel_size}
    ):
        if (heads := layout.shape(policy).heads) % width:
            raise UsageError(
                f"a tensor_parallel_size of {width} does not divide the {heads} attention heads of {policy}"
            )
    starved = list(starved_frozen_models(layout))
    if starved and not args.cluster.no_memory_check:
        raise UsageError("\n".join([*starved, _ONLY_AN_ESTIMATE]))
    choice = derive(layout)
    places = estimate(layout, choice)
    warnings = [*starved, *_warnings(layout, choice, places)]
    if not fits(layout, choice):
        is_certain = bool(starved_policies(layout, choice)) or not all(place.may_fit for place in places)
        verdict = "the run does not fit in memory." if is_certain else "memory will run out if the answers are long."
        refusal = "\n".join([verdict, *_shortfall(layout, choice, places)])
        if is_certain and not args.cluster.no_memory_check:
            raise UsageError(f"{refusal}\n{_ONLY_AN_ESTIMATE}")
        warnings.insert(0, refusal)
    return MemoryPlan(_settings(layout, choice), places, warnings, list(_notes(layout, choice)))


def _settings(layout: Layout, choice: Choice) -> dict[str, bool | int | float]:
    fixed, has_vllm = fixed_fields(layout.args), layout.placement.engine == "vllm"
    return {
        FLAGS[name]: value
        for name, value in vars(choice).items()
        if name not in fixed and (has_vllm or not name.startswith("vllm"))
    }


def _cache_sizes(layout: Layout, choice: Choice) -> dict[str, int]:
    has_share = layout.device == "cuda" and layout.placement.engine == "vllm" and layout.gpu_bytes
    return {policy: cached_tokens(layout, choice, policy) for policy in layout.policies if has_share}


def _notes(layout: Layout, choice: Choice) -> Iterator[str]:
    ds = layout.args.ds
    yield f"estimated for rows of up to {layout.row} tokens in {ds.param_dtype}, under ZeRO-{ds.zero_stage}"
    for policy, tokens in _cache_sizes(layout, choice).items():
        yield f"each vLLM engine of {policy} caches {tokens:,} tokens, or {tokens // layout.row} of the longest rows"


def _warnings(layout: Layout, choice: Choice, places: Sequence[Place]) -> Iterator[str]:
    args = layout.args
    if layout.device == "cuda" and not layout.gpu_bytes:
        yield "the size of the GPUs is unknown, so it was not checked that the run fits"
    for place in places:
        if place.fits and place.load > GPU_TARGET:
            yield f"memory is tight: {tables.summary(place)}"
    for policy, tokens in _cache_sizes(layout, choice).items():
        if args.data.max_len <= tokens < min(_FEW_ROWS, layout.samples_an_engine(policy)) * layout.row:
            yield (
                f"vLLM's cache holds only {tokens // layout.row} of the longest rows, so generation may be slow. "
                "It gets more with vllm.tensor_parallel_size, or with GPUs of its own (train.colocate_all false)."
            )
    if args.ref.offload and args.ds.zero_stage < 3:
        yield "ref.offload has no effect without ds.zero_stage 3"
    if choice.states_sleep and args.ds.zero_stage == 3 and not args.ds.adam_offload:
        yield "ds.enable_sleep under ZeRO-3 compiles DeepSpeed's own Adam, so every node needs nvcc"


def _shortfall(layout: Layout, choice: Choice, places: Sequence[Place]) -> Iterator[str]:
    for place in places:
        if not place.fits:
            yield f"{tables.summary(place)}: {tables.largest_parts(place)}."
    for policy in starved_policies(layout, choice):
        needed = vllm_needs(layout, choice, policy).share_for(layout.args.data.max_len, layout.gpu_bytes or 0)
        yield (
            f"vLLM needs {needed:g} of a GPU for its weights and one sequence of {layout.args.data.max_len} tokens, "
            f"but vllm.gpu_memory_utilization is {choice.vllm_share:g}."
        )
    found = remedies(layout)
    yield "Each of these would fit:" if found else "No change of settings was found that fits; try a smaller model."
    yield from (f"  {remedy}" for remedy in found)
