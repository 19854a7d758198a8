"""Runs upstream's own trainer on upstream's flags, filling in only what a machine without CUDA or vLLM needs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from types import SimpleNamespace

from openrlhf.cli import upstream_train_ppo_ray as upstream
from openrlhf.cli.train_ppo_ray_tooling import FlagError, Flags
from openrlhf.cluster.device import default_dtype_name, device_type, usable_cores
from openrlhf.run_folder.saved_models import find_saved, names_run
from openrlhf.settings import Settings
from openrlhf.settings.values import from_flags
from openrlhf.trainer.cluster import has_cluster, ray_session, worker_environment
from openrlhf.trainer.placement import choose_engine
from openrlhf.utils import remote_code
from openrlhf.utils.errors import UsageError
from openrlhf.utils.flag_values import public_config, upstream_namespace

_ALWAYS_ALLOWED = ("trust_remote_code", "device", "rollout.engine")
_LOGICAL_SLOTS = 64
"""Upstream's placement asks Ray for GPUs and CPUs. On a CPU the embedded Ray declares some that are only numbers."""


def train_without_task(flags: Flags, argv: Sequence[str]) -> None:
    given = flags.from_command_line(argv)
    theirs = Flags(upstream.build_parser())
    upstream_flags = theirs.defaults()
    if "data.prompt_max_len" in given:
        raise FlagError("prompt_max_len", "without --task, set data.max_len to it plus rollout.max_new_tokens")
    for name in given.keys() - upstream_flags.keys() - set(_ALWAYS_ALLOWED):
        raise FlagError(name, "this flag needs --task")
    for name in given.keys() & theirs.actions.keys():
        if (choices := theirs.actions[name].choices) and given[name] not in choices:
            raise FlagError(name, f"{given[name]} needs --task")
    if "actor.model_name_or_path" not in given:
        raise UsageError("give --task FILE, or upstream's flags with --actor.model_name_or_path")
    asked = from_flags(given)
    for name in given.keys() & {"actor.model_name_or_path", "critic.model_name_or_path"}:
        if names_run(str(given[name])):
            saved = find_saved(str(given[name]))
            given[name] = str(saved.folder(saved.policy_for(None), asked.trust_remote_code, lasting=True))
    device: str = asked.device
    if device == "auto":
        device = "cuda" if has_cluster() else device_type()
    engine = choose_engine(asked.rollout.engine, device)
    settings = upstream_flags | _machine_defaults(device, engine) | given | {"device": device, "rollout.engine": engine}
    if engine == "transformers":
        settings |= dict.fromkeys(["vllm.enable_sleep", "train.colocate_all"], False)
        settings["vllm.sync_backend"] = "object_store"
    elif device == "cpu":
        raise FlagError("rollout.engine", "vLLM on a CPU needs --task")
    args = from_flags(settings)
    namespace = upstream_namespace(args)
    try:
        upstream.validate_args(namespace)
    except AssertionError as error:
        raise UsageError(str(error)) from None
    print(public_config(namespace))
    _train(args, namespace)


def _machine_defaults(device: str, engine: str) -> dict[str, object]:
    defaults: dict[str, object] = {"vllm.num_engines": 1} if engine == "transformers" else {}
    if device == "cpu":
        defaults |= {f"{model}.num_gpus_per_node": 1 for model in ("actor", "ref", "critic", "reward")}
        defaults |= {"ds.attn_implementation": "sdpa", "ds.param_dtype": default_dtype_name()}
    return defaults


def _train(args: Settings, namespace: SimpleNamespace) -> None:
    os.environ[remote_code.VARIABLE] = str(int(args.trust_remote_code))
    with ExitStack() as stack:
        if args.device == "cpu":
            if has_cluster():
                raise UsageError("on a cluster of CPUs, training needs --task")
            os.environ.update(worker_environment(args, "cpu"))
            del os.environ["CUDA_VISIBLE_DEVICES"]  # Ray would not declare more GPUs than this names.
            os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
            stack.enter_context(ray_session(num_cpus=_LOGICAL_SLOTS, num_gpus=_LOGICAL_SLOTS))
        else:
            stack.enter_context(ray_session(runtime_env={"env_vars": _unset_variables(args)}))
        upstream.train(namespace, **_parts(args))


def _unset_variables(args: Settings) -> dict[str, str]:
    """Ray refuses a variable that the job's own runtime environment has already set."""
    upstreams = {"TOKENIZERS_PARALLELISM": "true", "RAY_ENABLE_ZERO_COPY_TORCH_TENSORS": "1"}
    wanted = upstreams | worker_environment(args, "cuda")
    return {name: value for name, value in wanted.items() if name == remote_code.VARIABLE or name not in os.environ}


def _parts(args: Settings) -> dict[str, object]:
    import ray

    from openrlhf.trainer.ray import create_vllm_engines
    from openrlhf.trainer.ray.ppo_actor import PolicyModelActor
    from openrlhf.utils import get_strategy
    from openrlhf.workers import policy, strategy, vllm_lookalike

    if args.rollout.engine == "vllm":
        return {
            "get_strategy": get_strategy,
            "create_vllm_engines": create_vllm_engines,
            "PolicyModelActor": PolicyModelActor,
        }
    return {
        "get_strategy": lambda namespace: strategy.DeviceStrategy(args, namespace),
        "create_vllm_engines": lambda *_, **__: vllm_lookalike.start_lookalikes(args),
        "PolicyModelActor": ray.remote(num_gpus=1)(policy.SyncingPolicy),
    }
