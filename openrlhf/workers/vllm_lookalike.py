"""The transformers engine behind the interface of upstream's vLLM actor, for runs without a task."""

from __future__ import annotations

import asyncio
import itertools
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING

import ray

from openrlhf.engine.protocol import Completion, Request
from openrlhf.settings import Settings, settled
from openrlhf.trainer.ray.vllm_engine import RolloutRayActor, _load_agent_executor
from openrlhf.utils.agent import SingleTurnAgentExecutor
from openrlhf.utils.utils import get_tokenizer
from openrlhf.workers.transformers_worker import TransformersWorker
from openrlhf.workers.weight_buckets import Bucket

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


class VllmLookalike:
    """Runs on one event loop, so that decoding and weight loading never overlap."""

    generate_responses = RolloutRayActor.__ray_actor_class__.generate_responses

    def __init__(self, args: Settings, seed: int) -> None:
        self._engine = TransformersWorker(settled(args.actor.model_name_or_path), args)
        self._tokenizer = get_tokenizer(args.actor.model_name_or_path, None)
        agent, servers = args.train.agent_func_path, args.reward.remote_url and args.reward.remote_url.split(",")
        self.executor = _load_agent_executor(agent) if agent else SingleTurnAgentExecutor(servers)
        self._ids = itertools.count(seed << 32)
        self._unsent: dict[tuple[object, ...], Request] = {}
        self._waiting: dict[tuple[int, int], asyncio.Future[Completion]] = {}
        self._decoding: asyncio.Task[None] | None = None

    async def generate(
        self, prompt_token_ids: list[int], sampling_params: SimpleNamespace, multi_modal_data: None = None
    ) -> SimpleNamespace:
        """Upstream asks for each sample apart. Equal requests are joined, so that their prompt is computed once."""
        options = sampling_params
        key = (tuple(prompt_token_ids), options.max_tokens, options.temperature, options.top_p, options.top_k)
        number = next(self._ids)
        request = self._unsent.get(key) or Request(number, prompt_token_ids, 0, *key[1:], seed=number, log_probs=True)
        self._unsent[key] = replace(request, n=request.n + 1)
        answer = self._waiting[request.id, request.n] = asyncio.get_running_loop().create_future()
        if self._decoding is None or self._decoding.done():
            self._decoding = asyncio.create_task(self._decode())
        await asyncio.wait([answer, self._decoding], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            self._decoding.result()  # raises what stopped it
        return _as_vllm_output(answer.result(), self._tokenizer)

    async def _decode(self) -> None:
        while self._waiting:
            requests, self._unsent = list(self._unsent.values()), {}
            for completion in self._engine.advance(requests):
                self._waiting.pop((completion.request_id, completion.index)).set_result(completion)
            await asyncio.sleep(0.001)

    async def get_num_unfinished_requests(self) -> int:
        return len(self._waiting)

    async def load_bucket(self, bucket: Bucket) -> None:
        self._engine.load_bucket(bucket)

    async def finish_sync(self) -> None:
        self._engine.finish_sync()


def start_lookalikes(args: Settings) -> list[ray.actor.ActorHandle]:
    actor = ray.remote(num_cpus=0, num_gpus=int(args.device == "cuda"))(VllmLookalike)
    return [actor.remote(args, args.train.seed + index) for index in range(settled(args.vllm.num_engines))]


def _as_vllm_output(completion: Completion, tokenizer: PreTrainedTokenizerBase) -> SimpleNamespace:
    pairs = zip(completion.token_ids, completion.log_probs or [], strict=True)
    output = SimpleNamespace(
        token_ids=completion.token_ids,
        text=tokenizer.decode(completion.token_ids[: None if completion.truncated else -1]),
        finish_reason="length" if completion.truncated else "stop",
        logprobs=[{token: SimpleNamespace(logprob=log_prob)} for token, log_prob in pairs],
    )
    return SimpleNamespace(outputs=[output])
