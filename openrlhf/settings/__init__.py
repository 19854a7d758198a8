"""The trainer's settings: one frozen model, from which the flags, their help and the task schema come."""

from openrlhf.settings.model import Settings
from openrlhf.settings.values import flat, settled, updated

__all__ = ["Settings", "flat", "settled", "updated"]
