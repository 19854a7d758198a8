"""The samples being decoded, as arrays: a step does no Python work for a row without stop strings."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from openrlhf.engine.decoder import Group
from openrlhf.engine.protocol import Completion
from openrlhf.engine.sampling import child_seeds, sample, uniform_draws
from openrlhf.engine.stop_strings import window_tokens

_ROW = np.dtype(
    [
        ("request", object),
        ("stream", np.uint64),
        ("keep_cache", np.bool_),
        *((name, np.int64) for name in ("index", "length", "limit", "top_k", "token", "window")),
        *((name, np.float64) for name in ("temperature", "top_p")),
    ]
)
_DRAW = np.dtype([("token", np.int64), ("log_prob", np.float64)])


class Rows:
    def __init__(
        self,
        stop_tokens: Collection[int],
        decode: Callable[[list[int]], str],
        cache_prefix: Callable[[int, NDArray[np.int64]], None],
    ) -> None:
        """`cache_prefix` gets each row of a `keep_cache` request as it ends, with the tokens before its last."""
        self._decode, self._cache_prefix = decode, cache_prefix
        self._stop_tokens = np.array(sorted(stop_tokens), np.int64)
        self._rows = np.zeros(0, _ROW)
        self._history = np.zeros((0, 1), _DRAW)

    def __len__(self) -> int:
        return len(self._rows)

    def latest_tokens(self) -> NDArray[np.int64]:
        return self._rows["token"].copy()

    def add(self, groups: list[Group]) -> None:
        added = np.concatenate([_new_rows(group) for group in groups])
        self._rows = np.concatenate([self._rows, added])
        self._history = np.concatenate([self._history, np.zeros((len(added), self._history.shape[1]), _DRAW)])

    def keep_no_cache(self) -> None:
        """Of the rows held now."""
        self._rows["keep_cache"] = False

    def draw(self, logits: Tensor) -> tuple[list[Completion], NDArray[np.bool_]]:
        """Sample a token for each row. Returns the samples that this ends, and which rows go on."""
        rows = self._rows
        draws = uniform_draws(rows["stream"], rows["length"])
        rows["token"], log_probs = sample(logits, draws, rows["temperature"], rows["top_k"], rows["top_p"])
        if rows["length"].max() == self._history.shape[1]:
            self._history = np.concatenate([self._history, np.zeros_like(self._history)], axis=1)
        place = np.arange(len(rows)), rows["length"]
        self._history["token"][place], self._history["log_prob"][place] = rows["token"], log_probs
        rows["length"] += 1

        stopped = np.isin(rows["token"], self._stop_tokens)
        for row in np.flatnonzero(rows["window"]).tolist():
            stopped[row] |= self._wrote_stop_string(row)
        alive = ~stopped & (rows["length"] < rows["limit"])
        completions = [self._completion(row, truncated=not stopped[row]) for row in np.flatnonzero(~alive).tolist()]
        if completions:
            for row in np.flatnonzero(rows["keep_cache"] & ~alive).tolist():
                sampled = self._history["token"][row, : rows["length"][row] - 1]
                self._cache_prefix(row, np.concatenate([rows["request"][row].prompt_ids, sampled]))
            self._rows, self._history = rows[alive], self._history[alive]
        return completions, alive

    def _wrote_stop_string(self, row: int) -> bool:
        request, length, window = self._rows[["request", "length", "window"]][row].tolist()
        text = self._decode(self._history["token"][row, max(length - window, 0) : length].tolist())
        return any(stop in text for stop in request.stop)

    def _completion(self, row: int, truncated: bool) -> Completion:
        request, index, length = self._rows[["request", "index", "length"]][row].tolist()
        history = self._history[row, :length]
        log_probs = history["log_prob"].tolist() if request.log_probs else None
        return Completion(request.id, index, history["token"].tolist(), truncated, log_probs)


def _new_rows(group: Group) -> NDArray[np.void]:
    request = group.request
    rows = np.zeros(group.rows, _ROW)
    rows["request"], rows["limit"], rows["keep_cache"] = request, request.max_new_tokens, request.keep_cache
    rows["temperature"], rows["top_k"], rows["top_p"] = request.temperature, request.top_k, request.top_p
    rows["window"] = window_tokens(request.stop) if request.stop else 0
    rows["index"] = group.first + np.arange(group.rows)
    rows["stream"] = child_seeds(np.full(group.rows, request.seed % 2**64, np.uint64), rows["index"])
    return rows
