"""Tools and environments: what answers a model between its turns."""
