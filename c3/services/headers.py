"""The headers that our clients and servers exchange."""

CLIENT_HEADER = "X-C3-Client"
"""Names a client to our servers, which share their workers evenly among clients."""
HEARTBEAT_HEADER = "X-C3-Heartbeat"
"""Asks our servers for a sign of life every so many seconds, while a reply is not ready. Such a reply has it too."""
