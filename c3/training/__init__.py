"""Joins a task to the trainer: the job, and the plugin that fills its hooks."""
