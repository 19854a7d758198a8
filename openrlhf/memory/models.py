"""The parts that one rank of a policy, a reference or the critic holds."""

from __future__ import annotations

from openrlhf.memory.layout import FIT_CRITIC, PHASES, SAVE, SCORE, SYNC, TRAIN, Choice, Layout, Part
from openrlhf.memory.passes import Pass
from openrlhf.memory.shapes import Shape
from openrlhf.memory.states import States
from openrlhf.packing.architectures import conflicting_flag
from openrlhf.settings import settled
from openrlhf.trainer.placement import CRITIC

_FP32 = 4


def policy_parts(layout: Layout, choice: Choice, policy: str) -> list[Part]:
    args, shape = layout.args, layout.shape(policy)
    states = _states(layout, policy, shape, shape.parameters, args.actor.optim)
    rows = args.rollout.batch_size * layout.policies[policy].rows_per_prompt
    training = _pass(
        layout, shape, choice.tokens, args.train.micro_batch_size, min(args.train.batch_size or rows, rows)
    )
    scoring = _scoring_pass(layout, choice, shape, rows)
    parts = _trained_parts(policy, states, training, choice, (TRAIN,))
    parts += _scoring_parts(policy, states, scoring, (SCORE,))

    merges = bool(args.ds.lora.rank) and args.ds.lora.sync == "merged"
    if merges or (states.stage == 3 and not args.ds.lora.rank):
        # One matrix at a time is gathered and copied, or merged in fp32.
        size = shape.hidden * shape.mlp * 3 * _FP32 if merges else 2 * shape.largest_parameter * layout.itemsize
        parts.append(Part(f"{policy} weights in transit", size, (SYNC,)))
    if states.stage < 3:
        parts.append(Part(f"{policy} weights in transit", states.weights(), (SAVE,), on_host=True))
    if args.train.enable_ema:
        parts.append(Part(f"{policy} moving average", states.weights(), on_host=states.stage == 3))
    return parts


def export_parts(layout: Layout, policy: str) -> list[Part]:
    """What only the first rank holds, while it writes the whole model."""
    ds = layout.args.ds
    # LoRA is merged in fp32. Below ZeRO-3, that reuses the memory of the copy that every rank makes first.
    itemsize = (_FP32 if ds.lora.rank else layout.itemsize) - (layout.itemsize if ds.zero_stage < 3 else 0)
    return [Part(f"{policy} export", layout.shape(policy).parameters * itemsize, (SAVE,), on_host=True)]


def reference_parts(layout: Layout, choice: Choice, policy: str) -> list[Part]:
    args, name, shape = layout.args, f"{policy}.reference", layout.shape(policy)
    states = _states(layout, name, shape, shape.parameters, "")
    scoring = _scoring_pass(layout, choice, shape, args.rollout.batch_size * layout.policies[policy].rows_per_prompt)
    # DeepSpeed offloads parameters only under ZeRO-3.
    on_host = args.ref.offload and states.stage == 3
    # Unless it is told to empty its cache, a process holds on to the memory of its last pass.
    phases = (SCORE,) if args.train.colocate_all else PHASES
    weights = Part(f"{name} weights", states.weights(), on_host=on_host)
    return [weights, *_scoring_parts(name, states, scoring, phases, on_host)]


def critic_parts(layout: Layout, choice: Choice) -> list[Part]:
    args, shape = layout.args, layout.shapes[settled(layout.args.critic.model_name_or_path)]
    parameters = shape.parameters - (0 if shape.is_tied else shape.embedding)
    states = _states(layout, CRITIC, shape, parameters, args.critic.optim)
    training = _pass(layout, shape, choice.tokens, args.train.micro_batch_size, has_logits=False)
    scoring = _scoring_pass(layout, choice, shape, None, has_logits=False)
    # Upstream trains its own critic at the same time as the policy, unless their states sleep.
    phase = FIT_CRITIC if layout.has_text_critic or choice.states_sleep else TRAIN
    parts = _trained_parts(CRITIC, states, training, choice, PHASES if layout.device == "cpu" else (phase,))
    return parts + (_scoring_parts(CRITIC, states, scoring, (SCORE,)) if layout.device == "cuda" else [])


def training_peak(states: States, one_pass: Pass, checkpointing: bool) -> dict[str, int]:
    """What an update holds beside weights and optimizer, at the fullest of its moments."""
    shape, gradients, kept = one_pass.shape, states.backward_gradients(), one_pass.kept(checkpointing)
    matrix = 0 if one_pass.lora_rank else shape.embedding * states.itemsize
    # The gradient of a tied output layer waits for the embedding's.
    waiting = matrix if shape.is_tied and one_pass.has_logits else 0
    moments = [
        {"gradients": gradients + matrix * one_pass.has_logits, "activations": kept, "logits": one_pass.logits(True)},
        {"gradients": gradients + waiting, "activations": kept + one_pass.layer_backward(checkpointing)},
        {"gradients": gradients + waiting + matrix},
    ]
    in_passes = [moment | {"gathered weights": states.gathered()} for moment in moments]
    return max([*in_passes, {"gradients": states.step_gradients()}], key=lambda moment: sum(moment.values()))


def _trained_parts(name: str, states: States, one_pass: Pass, choice: Choice, phases: tuple[str, ...]) -> list[Part]:
    parts = [Part(f"{name} weights", states.weights())]
    others = tuple(phase for phase in PHASES if phase not in phases)
    if states.adam_offload:
        parts.append(Part(f"{name} optimizer", states.optimizer() + states.offloaded_gradients(), on_host=True))
        parts.append(Part(f"{name} gradients", states.lasting_gradients(), others))
    elif choice.states_sleep:
        # A checkpoint wakes one optimizer at a time. A critic's needs less then than in its own update.
        parts.append(Part(f"{name} optimizer", states.optimizer(), phases if name == CRITIC else (*phases, SAVE)))
        parts.append(Part(f"{name} optimizer", states.asleep(), on_host=True))
    else:
        parts.append(Part(f"{name} optimizer", states.optimizer()))
        parts.append(Part(f"{name} gradients", states.lasting_gradients(), others))
    peak = training_peak(states, one_pass, choice.checkpointing)
    return parts + [Part(f"{name} {kind}", size, phases) for kind, size in peak.items()]


def _scoring_parts(
    name: str, states: States, one_pass: Pass, phases: tuple[str, ...], from_host: bool = False
) -> list[Part]:
    return [
        Part(f"{name} gathered weights", states.gathered(from_host), phases),
        Part(f"{name} activations", one_pass.layer_forward(), phases),
        Part(f"{name} logits", one_pass.logits(False), phases),
    ]


def _states(layout: Layout, name: str, shape: Shape, parameters: int, optimizer: str) -> States:
    """A model without an optimizer is not trained."""
    args, ds, ranks = layout.args, layout.args.ds, len(layout.placement.ranks[name])
    adapter, split = layout.adapter_parameters(shape) if optimizer else 0, ds.tensor_parallel_size
    gradient_itemsize = {None: layout.itemsize, "fp32": _FP32}.get(ds.grad_accum_dtype, 2)
    is_plain = not (ds.adam_offload or ds.overlap_comm or ds.deepcompile or ds.param_dtype == "fp16")
    is_plain = is_plain and optimizer == "adam" and gradient_itemsize == layout.itemsize
    return States(
        parameters=(parameters + adapter) // split,
        trained=(adapter or parameters) // split if optimizer else 0,
        largest=shape.largest_parameter,
        largest_trained=ds.lora.rank * max(shape.mlp, shape.hidden) or shape.largest_parameter,
        device=layout.device,
        itemsize=layout.itemsize,
        gradient_itemsize=gradient_itemsize,
        stage=ds.zero_stage,
        ranks=ranks // split,
        is_fused=is_plain and ranks == 1 and ds.zero_stage in (1, 2) and not args.speed.no_fused_step,
        adam_offload=ds.adam_offload,
        overlaps=ds.overlap_comm,
    )


def _scoring_pass(layout: Layout, choice: Choice, shape: Shape, rows: int | None, has_logits: bool = True) -> Pass:
    limits = layout.args.rollout
    return _pass(layout, shape, limits.max_tokens_per_gpu or choice.tokens, limits.micro_batch_size, rows, has_logits)


def _pass(
    layout: Layout, shape: Shape, budget: int, max_rows: int | None, rows: int | None = None, has_logits: bool = True
) -> Pass:
    """The largest pass that `batch_plan` can make of `rows` rows."""
    args, ds, row, prompt = layout.args, layout.args.ds, layout.row, layout.prompt
    needs_upstream = conflicting_flag(args) or (ds.lora.rank and "lm_head" in ds.lora.target_modules)
    is_ours = (shape.has_plain_head or not has_logits) and not (needs_upstream or args.speed.no_response_logits)
    is_packed = is_ours and args.data.max_len <= shape.packable_length
    siblings = args.rollout.n_samples_per_prompt if is_packed and not args.speed.no_shared_prefix else 1
    # A row is never split, and a long prompt's answers get a pass of one and a half times its length.
    group = min(3 * prompt // 2, prompt + siblings * (row - prompt))
    tokens = max(budget * ds.ring_attn_size * ds.tensor_parallel_size, row, group)
    tokens = min([tokens, *(count * row for count in (max_rows, rows) if count)])
    return Pass(
        shape,
        layout.device,
        layout.itemsize,
        tokens // ds.ring_attn_size,
        row,
        is_packed=is_packed,
        slices_logits=is_ours,
        attention=settled(ds.attn_implementation),
        lora_rank=ds.lora.rank,
        has_lora_dropout=bool(ds.lora.rank and ds.lora.dropout),
        widens_lora_inputs=bool(ds.lora.rank) and ds.zero_stage == 3 and layout.itemsize < _FP32,
        has_logits=has_logits,
        has_entropy=args.actor.entropy_coef is not None,
    )
