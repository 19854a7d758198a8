"""The device-neutral calls that the patches give upstream's code."""

from openrlhf.cluster.device import current_device, device_type, set_device, synchronize

__all__ = ["current_device", "device_type", "set_device", "synchronize"]
