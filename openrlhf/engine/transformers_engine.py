"""A rollout engine for machines without vLLM: continuous batching over a transformers model."""

from __future__ import annotations

import logging
import math
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike

import torch
from torch import Tensor
from transformers import AutoTokenizer

from openrlhf.cluster.device import avoid_cudnn_attention
from openrlhf.engine.choice import fastest_decoder, untouchable_reason
from openrlhf.engine.decoder import MAX_ROWS, Decoder, Group
from openrlhf.engine.fast_layers import FastLayers
from openrlhf.engine.generic_decoder import GenericDecoder
from openrlhf.engine.limits import vocabulary_size
from openrlhf.engine.protocol import Completion, Request
from openrlhf.engine.rows import Rows
from openrlhf.utils.pretrained import load_model

logger = logging.getLogger(__name__)


class TransformersEngine:
    """An `Engine` that decodes inside `collect`, so the same calls always give the same samples."""

    def __init__(
        self,
        model_name_or_path: str | PathLike[str],
        *,
        dtype: torch.dtype,
        device: str,
        trust_remote_code: bool = False,
        fast: bool = True,
        max_len: float = math.inf,
        adapt: Callable[[torch.nn.Module], object] | None = None,
    ) -> None:
        """`adapt` may give the loaded model PEFT's LoRA layers, in place. They are decoded apart from its weights."""
        tokenizer = AutoTokenizer.from_pretrained(model_name_or_path, trust_remote_code=trust_remote_code)
        model = load_model(model_name_or_path, dtype, trust_remote_code)
        # Upstream turns this on in a mixture's config, for a loss that decoding does not need.
        if getattr(text_config := model.config.get_text_config(), "output_router_logits", False):
            text_config.output_router_logits = False
        reason = untouchable_reason(model) if fast else "fast decoding is switched off"
        if adapt is not None:
            adapt(model)
        model.to(device).eval().requires_grad_(False)
        if model.device.type == "cuda":
            avoid_cudnn_attention()
        self._decoder: Decoder = GenericDecoder(model)
        self._layers: FastLayers | None = None
        if not reason:
            self._decoder, self._layers, reason = fastest_decoder(model, max_len)
        if reason:
            logger.warning("Decoding %s through its own forward pass: %s.", model_name_or_path, reason)
        self._parameters = dict(model.named_parameters(remove_duplicate=False))
        self._vocabulary = len(model.get_input_embeddings().weight)
        self._sampled_vocabulary = vocabulary_size(tokenizer)
        self._max_rows = MAX_ROWS[model.device.type]
        self._queue: deque[Group] = deque()
        stop_tokens = _as_set(tokenizer.eos_token_id) | _as_set(model.generation_config.eos_token_id)
        decode = partial(tokenizer.decode, clean_up_tokenization_spaces=False)
        self._rows = Rows(stop_tokens, decode, self._decoder.cache_prefix)

    def submit(self, requests: Sequence[Request]) -> None:
        for request in requests:
            if problem := self._problem(request):
                raise ValueError(f"request {request.id}: {problem}")
        # A deque's ends are thread-safe, and `collect` touches only the other end.
        self._queue.extend([Group(request, 0, request.n) for request in requests])

    @torch.inference_mode()
    def collect(self) -> list[Completion]:
        while self._rows or self._queue:
            logits = [self._decoder.advance(self._rows.latest_tokens())] if self._rows else []
            if groups := self._admit():
                logits.append(self._decoder.start(groups))
                self._rows.add(groups)
            joined = torch.cat(logits) if len(logits) > 1 else logits[0]
            completions, alive = self._rows.draw(joined[:, : self._sampled_vocabulary])
            if completions:
                self._decoder.keep(alive)
                return completions
        return []

    @torch.inference_mode()
    def drop_prefixes(self) -> None:
        """Forget the samples kept for `keep_cache`. A cached prefix rounds differently from one computed anew."""
        self._rows.keep_no_cache()
        self._decoder.drop_prefixes()

    def free_memory(self) -> None:
        """Drop what decoding can make again. Samples in progress go on."""
        self.drop_prefixes()
        self._decoder.free_memory()
        if self._layers:
            self._layers.forget_packed()

    @torch.no_grad()
    def load_weights(self, weights: Iterable[tuple[str, Tensor]]) -> None:
        """Copy in any of the model's parameters, named as by its `named_parameters`."""
        self.free_memory()
        for name, weight in weights:
            if name not in self._parameters:
                raise ValueError(f"the engine's model has no parameter {name}")
            parameter = self._parameters[name]
            if weight.shape != parameter.shape:
                raise ValueError(f"{name} has shape {list(parameter.shape)}, not {list(weight.shape)}")
            parameter.copy_(weight)

    @torch.inference_mode()
    def prompt_log_probs(self, token_ids: Sequence[int]) -> list[float]:
        """The log-probability of each token after the first, at temperature 1, by the weights that decode."""
        if len(token_ids) < 2:
            return []
        log_probs = self._decoder.prompt_logits(token_ids[:-1]).log_softmax(dim=1, dtype=torch.float32)
        return log_probs.gather(1, torch.tensor(token_ids[1:], device=log_probs.device)[:, None])[:, 0].tolist()

    def _admit(self) -> list[Group]:
        """Take whole requests in order while they fit. One too large for the empty engine goes in parts."""
        groups: list[Group] = []
        rows = len(self._rows)
        while self._queue:
            group = self._queue[0]
            if rows + group.rows <= self._max_rows and self._decoder.fits([*groups, group]):
                groups.append(self._queue.popleft())
                rows += group.rows
            elif rows:
                break
            elif group.rows == 1:
                return [self._queue.popleft()]
            else:
                half = group.rows // 2
                self._queue[0] = Group(group.request, group.first + half, group.rows - half)
                self._queue.appendleft(replace(group, rows=half))
        return groups

    def _problem(self, request: Request) -> str | None:
        if not request.prompt_ids:
            return "the prompt is empty"
        if min(request.prompt_ids) < 0 or max(request.prompt_ids) >= self._vocabulary:
            return f"the prompt has a token outside the model's vocabulary of {self._vocabulary}"
        if request.n < 1 or request.max_new_tokens < 1:
            return "n and max_new_tokens must be at least 1"
        if not 0 <= request.temperature < math.inf:
            return f"temperature must be 0 or more, not {request.temperature}"
        if not 0 < request.top_p <= 1:
            return f"top_p must be above 0 and at most 1, not {request.top_p}"
        return "a stop string is empty" if "" in request.stop else None


def _as_set(token_ids: int | list[int] | None) -> set[int]:
    return {token_ids} if isinstance(token_ids, int) else set(token_ids or ())
