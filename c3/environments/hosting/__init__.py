"""The processes and Ray actors in which users' tools and environments run."""
