"""The public name of the task loader."""

from c3.tasks.loading import load_task, task_schema
from c3.tasks.task import Task

__all__ = ["Task", "load_task", "task_schema"]
