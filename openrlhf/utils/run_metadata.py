"""The public path of the reader of `run.json`."""

from openrlhf.run_folder.metadata import RunMetadataError, read_run

__all__ = ["RunMetadataError", "read_run"]
