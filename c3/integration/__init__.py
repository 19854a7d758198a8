"""A public import path. The code is in `c3.tasks` and `c3.training`."""
