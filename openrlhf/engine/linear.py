"""Matrix products for decoding."""

from __future__ import annotations

import itertools
import platform
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_TYPICAL_ROWS = 64


class Linear:
    """One or more of a model's linear layers, with a common input, run as one product.

    The layers' parameters become views of the merged matrix, so writing to them updates it. On a CPU, oneDNN would
    rearrange that matrix on every call, which for a few rows costs as much as the product. So a rearranged copy is
    kept, and must be dropped with `forget_packed` after any write.

    A PEFT layer's LoRA matrices stay apart from its weight: merged in bf16, a small update would round away.
    """

    def __init__(self, *layers: nn.Linear) -> None:
        ends = itertools.accumulate(layer.out_features for layer in layers)
        self._adapters = [
            _Adapter(layer, slice(end - layer.out_features, end))
            for layer, end in zip(layers, ends, strict=True)
            if hasattr(layer, "lora_A")
        ]
        self._weight = _merge([layer.weight for layer in layers])
        self._bias = None if layers[0].bias is None else _merge([layer.bias for layer in layers])
        self._packs = _onednn_serves(self._weight)
        self._packed: Tensor | None = None

    def forget_packed(self) -> None:
        self._packed = None

    def __call__(self, inputs: Tensor) -> Tensor:
        if self._packs:
            outputs = torch.ops.mkldnn._linear_pointwise(inputs, self._pack(), self._bias, "none", [], "")
        else:
            outputs = linear(inputs, self._weight, self._bias)
        for adapter in self._adapters:
            adapter.add(inputs, outputs)
        return outputs

    def _pack(self) -> Tensor:
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self._weight, _TYPICAL_ROWS)
        return self._packed


class _Adapter:
    def __init__(self, layer: Any, columns: slice) -> None:
        self._down, self._up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
        self._scale, self._columns = layer.scaling["default"], columns

    def add(self, inputs: Tensor, outputs: Tensor) -> None:
        outputs[..., self._columns].add_(linear(linear(inputs, self._down), self._up), alpha=self._scale)


def _merge(parameters: list[Tensor]) -> Tensor:
    if len(parameters) == 1:
        return parameters[0].data
    merged = torch.cat([parameter.data for parameter in parameters])
    for parameter, view in zip(parameters, merged.split([len(part) for part in parameters]), strict=True):
        parameter.data = view
    return merged


def _onednn_serves(weight: Tensor) -> bool:
    if not (weight.is_cpu and torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"):
        return False
    if weight.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return weight.dtype == torch.float32
