"""What DeepSpeed allocates on one rank for a model's weights, gradients and optimizer."""

from __future__ import annotations

from dataclasses import dataclass

from openrlhf.workers.deepspeed_tuning import PIECE_ELEMENTS

REDUCE_BUCKET_ELEMENTS = {"cpu": 2**25, "cuda": 2**27}
"""Gradients are reduced this many at a time. DeepSpeed's own 500 million take two buffers of 1 GB in bf16."""

_FP32, _FP64 = 4, 8
# DeepSpeed's defaults under ZeRO-3.
_LIVE_PARAMETERS = _SUB_GROUP_ELEMENTS = 10**9


@dataclass(frozen=True)
class States:
    """Fields count elements, and results are in bytes."""

    parameters: int
    trained: int
    largest: int
    largest_trained: int
    device: str
    itemsize: int
    gradient_itemsize: int
    stage: int = 2
    ranks: int = 1
    is_fused: bool = False
    """Whether the step is that of `deepspeed_tuning`, which leaves gradients on their parameters."""
    adam_offload: bool = False
    overlaps: bool = False

    def weights(self) -> int:
        return self.parameters * self.itemsize // (self.ranks if self.stage == 3 else 1)

    def gathered(self, from_host: bool = False) -> int:
        """The whole parameters that ZeRO-3 holds during a pass. A single rank uses its own in place."""
        if self.stage < 3 or (self.ranks == 1 and not from_host):
            return 0
        return min(self.parameters, _LIVE_PARAMETERS + self.largest) * self.itemsize

    def optimizer(self) -> int:
        """Adam's two moments and the master weights, in fp32."""
        is_own_master = self.is_fused and self.device == "cpu" and self.itemsize == _FP32
        return self._shard() * _FP32 * (2 if is_own_master else 3)

    def asleep(self) -> int:
        """What the host holds of a sleeping optimizer. Torch rounds each pinned buffer up to a power of two."""
        piece = min(self._shard(), _SUB_GROUP_ELEMENTS) if self.stage == 3 else self._shard()
        whole, rest = divmod(self._shard(), piece)
        return 3 * (whole * _pinned(piece * _FP32) + _pinned(rest * _FP32)) + _pinned(self.lasting_gradients())

    def offloaded_gradients(self) -> int:
        """What the host holds beside the optimizer under `ds.adam_offload`."""
        return self._shard() * (_FP32 + 2 * self.itemsize)

    def lasting_gradients(self) -> int:
        """ZeRO-3 keeps its shard of the gradients and its bucket between steps."""
        return self._accumulated() + self._bucket() if self.stage == 3 else 0

    def backward_gradients(self) -> int:
        """During a backward pass that is not the first of its step."""
        if self.is_fused:
            return self.trained * self.itemsize
        # A bucket is copied once more while it is reduced.
        buckets = self._bucket() * (1 + self.overlaps) + min(self._bucket(), self.trained * self.itemsize)
        if self.stage == 3:
            return self._accumulated() + buckets
        if self.stage < 2:
            widened = self.gradient_itemsize if self.gradient_itemsize != self.itemsize else 0
            return self.trained * (self.itemsize + widened) + buckets
        # ZeRO-2 collects each pass's shard in a new buffer, and then adds it to the sum.
        own = self.largest_trained if self.adam_offload else self._shard()
        return self._accumulated() + own * self.itemsize + buckets

    def step_gradients(self) -> int:
        """During the optimizer's step, which flattens gradients and widens them to fp32."""
        if self.is_fused:
            return self.trained * self.itemsize + min(self.largest_trained, PIECE_ELEMENTS[self.device]) * _FP32
        if self.adam_offload:
            return self.lasting_gradients()
        copies = self.gradient_itemsize + (_FP32 if self.gradient_itemsize < _FP32 else 0)
        # The norm is taken before that, of one parameter at a time in fp64.
        if self.stage == 3:
            piece = self.largest_trained // self.ranks
            at_once = min(self._shard(), _SUB_GROUP_ELEMENTS + piece)
            return self.lasting_gradients() + max(at_once * copies, piece * _FP64)
        return self._accumulated() + max(self._shard() * copies, min(self.largest_trained, self._shard()) * _FP64)

    def _shard(self) -> int:
        return self.trained // (self.ranks if self.stage else 1)

    def _accumulated(self) -> int:
        return 0 if self.adam_offload else self._shard() * self.gradient_itemsize

    def _bucket(self) -> int:
        return REDUCE_BUCKET_ELEMENTS[self.device] * self.itemsize


def _pinned(size: int) -> int:
    return 1 << (size - 1).bit_length() if size else 0
