"""Shared-prefix forward passes for the policy, the reference and the critic."""

from openrlhf.packing.choice import Layout, fastest_layout
from openrlhf.packing.responses import response_log_probs, response_values

__all__ = ["Layout", "fastest_layout", "response_log_probs", "response_values"]
