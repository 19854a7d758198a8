"""Upstream's vLLM actor, with single samples for rollout trees, probes, bucketed weights and adapters."""

from __future__ import annotations

import pickle
import uuid
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import ray

from openrlhf.engine.protocol import Completion, Request
from openrlhf.trainer.batch_feed import step_seed
from openrlhf.trainer.cluster import Reservation
from openrlhf.trainer.ray.vllm_engine import RolloutRayActor
from openrlhf.workers.lora import syncs_adapter
from openrlhf.workers.vllm_adapter import VllmAdapter
from openrlhf.workers.weight_buckets import Bucket

if TYPE_CHECKING:
    from vllm import RequestOutput
    from vllm.logprobs import Logprob

_MOST_SAMPLES_IN_FLIGHT = 100_000


class VllmWorker(RolloutRayActor.__ray_actor_class__):
    async def configure(self, vocabulary: int, adapter: VllmAdapter | None) -> None:
        """Call it first. It returns once the engine has loaded."""
        self._vocabulary, self._adapter = vocabulary, adapter
        await self._limit_vocabulary(vocabulary)

    async def sample(self, request: Request, index: int) -> Completion:
        output = await self._final_output(
            request.prompt_ids,
            max_tokens=request.max_new_tokens,
            temperature=request.temperature,
            top_p=request.top_p,
            top_k=max(request.top_k, 0),
            seed=step_seed(request.seed, index),
            logprobs=0 if request.log_probs else None,
            stop=list(request.stop),
            detokenize=bool(request.stop),
            skip_special_tokens=False,
            spaces_between_special_tokens=False,
        )
        (output,) = output.outputs
        token_ids = list(output.token_ids)
        log_probs = _chosen(token_ids, output.logprobs) if request.log_probs else None
        return Completion(request.id, index, token_ids, output.finish_reason == "length", log_probs)

    async def prompt_log_probs(self, token_ids: list[int]) -> list[float]:
        """Over the model's whole vocabulary, as the trainer's are. No sample may be in flight."""
        await self._limit_vocabulary(None)
        output = await self._final_output(token_ids, max_tokens=1, prompt_logprobs=0, detokenize=False)
        await self._limit_vocabulary(self._vocabulary)
        return _chosen(token_ids[1:], output.prompt_logprobs[1:])

    async def load_bucket(self, bucket: Bucket) -> None:
        if self._adapter:
            self._adapter.receive(bucket)
        else:
            await self.llm.collective_rpc("load_weight_bucket", args=(pickle.dumps(bucket),))

    async def finish_sync(self) -> None:
        if self._adapter:
            await self._adapter.replace_in(self.llm)
        else:
            await self.llm.collective_rpc("repack_weights")
        await self.reset_prefix_cache()

    async def _limit_vocabulary(self, size: int | None) -> None:
        await self.llm.collective_rpc("limit_vocabulary", args=(size,))

    async def _final_output(self, prompt_ids: list[int], **options: object) -> RequestOutput:
        """Upstream's `generate` takes no adapter, and has vLLM build an output after every token."""
        from vllm import SamplingParams
        from vllm.sampling_params import RequestOutputKind

        outputs = self.llm.generate(
            {"prompt_token_ids": prompt_ids},
            SamplingParams(output_kind=RequestOutputKind.FINAL_ONLY, **options),
            request_id=uuid.uuid4().hex,
            lora_request=self._adapter and self._adapter.request,
        )
        (output,) = [output async for output in outputs]
        return output


def start_vllm(
    reservation: Reservation, model: str, slots: list[int], vocabulary: int
) -> tuple[ray.actor.ActorHandle, ray.ObjectRef]:
    """The actor, and a reference that is ready once it has loaded."""
    options, arguments = reservation.vllm_launch(model, slots)
    actor = ray.remote(VllmWorker).options(max_concurrency=_MOST_SAMPLES_IN_FLIGHT, **options).remote(**arguments)
    lora = reservation.args.ds.lora
    adapter = VllmAdapter(lora.rank, lora.alpha) if syncs_adapter(reservation.args) else None
    return actor, actor.configure.remote(vocabulary, adapter)


def _chosen(token_ids: list[int], candidates: Sequence[Mapping[int, Logprob]]) -> list[float]:
    return [options[token].logprob for token, options in zip(token_ids, candidates, strict=True)]
