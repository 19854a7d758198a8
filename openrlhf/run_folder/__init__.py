"""A run's folder, and its record of what the run was."""
