"""The memory of one forward or backward pass, apart from weights and their gradients."""

from __future__ import annotations

from dataclasses import dataclass

from openrlhf.memory.shapes import Shape
from openrlhf.packing.attention import BLOCK_NODES, KEPT_MASK_WIDTH
from openrlhf.packing.flash import KEYS_PER_NODE, MAX_HEAD_SIZE
from openrlhf.packing.logits import KEPT_LOGITS, MIN_SLICE_WIDTH, SLICE_LOGITS

_FP32 = 4


@dataclass(frozen=True)
class Pass:
    """Results are in bytes."""

    shape: Shape
    device: str
    itemsize: int
    tokens: int
    row: int
    """The tokens of the longest row."""
    is_packed: bool = True
    slices_logits: bool = True
    attention: str = "sdpa"
    """What upstream's pass uses."""
    lora_rank: int = 0
    has_lora_dropout: bool = False
    widens_lora_inputs: bool = False
    """ZeRO-3 leaves PEFT's adapters in fp32 beside weights in 16 bits."""
    has_logits: bool = True
    has_entropy: bool = False

    def kept(self, checkpointing: bool) -> int:
        """What the forward pass leaves for the backward pass."""
        layer = self.shape.hidden * self.itemsize if checkpointing else self._kept_by_layer()
        linear = 0 if checkpointing else (self.shape.layers - self.shape.attention_layers) * self._kept_if_linear()
        ends = 2 * self.shape.hidden * self.itemsize
        return int(self.tokens * (self.shape.layers * layer + linear + ends + self._masks()))

    def layer_backward(self, checkpointing: bool) -> int:
        """What one layer's backward pass adds to that. The most is held inside its MLP or its delta rule."""
        gradients = (2 * self.shape.mlp + 2 * self.shape.hidden) * self.itemsize
        recomputed = self._kept_by_layer() + self._kept_if_linear() if checkpointing else 0
        return int(self.tokens * (gradients + recomputed + self._delta_rule() + self._scores()))

    def layer_forward(self) -> int:
        """A pass without gradients holds one layer's tensors at a time."""
        shape = self.shape
        widths = (4 if self.lora_rank else 3) * shape.mlp + 4 * shape.hidden + 2 * (shape.queries + shape.keys)
        return int(self.tokens * (widths * self.itemsize + self._delta_rule() + self._masks() + self._scores()))

    def logits(self, backward: bool) -> int:
        if not self.has_logits:
            return 0
        count = self.tokens * self.shape.vocabulary
        if not self.slices_logits:
            # The backward pass holds the fp32 logits, their gradient and two terms that are being added to it.
            copies = 4 + 2 * self.has_entropy
            return count * (copies * _FP32 if backward else _FP32 + self.itemsize)
        in_slice = min(count, max(SLICE_LOGITS[self.device], self.tokens * MIN_SLICE_WIDTH))
        working = 2 * in_slice * (_FP32 + self.itemsize)
        if not backward:
            return working
        # A shorter pass than the longest may be the one that keeps its logits.
        kept = min(count, KEPT_LOGITS) * self.itemsize if count <= 2 * KEPT_LOGITS else 0
        return working + kept + self.tokens * self.shape.hidden * (_FP32 + self.itemsize)

    def _kept_by_layer(self) -> float:
        """For each token. Both norms keep an input and an output, and a gated MLP four tensors of its width."""
        shape, itemsize = self.shape, self.itemsize
        normed_heads = (shape.queries + shape.keys) * shape.has_head_norms
        kept = (4 * shape.hidden + 4 * shape.mlp + normed_heads + 7 * self.lora_rank) * itemsize
        if self.has_lora_dropout or self.widens_lora_inputs:
            # Each adapter keeps a copy of its input, and with dropout a mask.
            width = (_FP32 if self.widens_lora_inputs else itemsize) + self.has_lora_dropout
            kept += (5 * shape.hidden + shape.queries + shape.mlp) * width
        if not self.is_packed:
            # Transformers' norms keep an fp32 copy too.
            kept += (2 * shape.hidden + normed_heads) * _FP32
            masked = 0 if "flash" in self.attention else self.row
            return kept + (4 * shape.queries + masked) * itemsize + self._scores()
        if self._is_variable_length():
            return kept + 2 * (shape.queries + shape.keys * KEYS_PER_NODE) * itemsize + shape.heads * _FP32
        attention = (2 if self.device == "cpu" else 1) * shape.queries + 2 * shape.keys
        return kept + shape.queries * itemsize + attention * _FP32

    def _kept_if_linear(self) -> int:
        """For each token, what a linear layer keeps beyond that: its convolution's tensors and its gated norm's."""
        channels = 2 * self.shape.linear_keys + self.shape.linear_values
        kept = 2 * channels * self.itemsize + 2 * self.shape.linear_values * _FP32
        return kept + (0 if self.is_packed else self._delta_rule())

    def _delta_rule(self) -> int:
        """For each token, fitted to traces. Over a tree, one layer at a time holds these."""
        return 12 * self.shape.linear_values * _FP32

    def _is_variable_length(self) -> bool:
        return self.device == "cuda" and self.itemsize < _FP32 and self.shape.head_size <= MAX_HEAD_SIZE

    def _masks(self) -> float:
        """For each token. All layers share the blocks' masks. A block sees itself and, on average, half a row."""
        if not self.is_packed or self._is_variable_length():
            return 0
        group = self.shape.heads // self.shape.key_heads
        kept_share = min(1, KEPT_MASK_WIDTH / self.row)
        return (BLOCK_NODES[self.device] + self.row * kept_share / 2) * kept_share * group * _FP32

    def _scores(self) -> int:
        """For each token. Only eager attention makes the whole matrix."""
        is_eager = not self.is_packed and self.attention == "eager"
        return self.shape.heads * self.row * (_FP32 + self.itemsize) if is_eager else 0
