"""Joins the options of `c3 sweep` with those that its folder remembers."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from c3.errors import InputError
from c3.sweep.grid import checked_settings, parse_seeds, with_grid
from c3.sweep.plan import FILE, Sweep, read_sweep
from openrlhf.run_folder.redaction import REDACTED, redact_command

_HERE = "local"
_SCHEMES = ("http://", "https://")


@dataclass(frozen=True)
class Options:
    """None and empty lists stand for what was not given."""

    task: str | None
    axes: Sequence[str]
    seeds: str | None
    flags: Sequence[str]
    address: str | None
    jobs: int | None
    working_dir: Path | None
    runtime_env: Path | None


def settle_sweep(folder: Path, options: Options) -> Sweep:
    """The sweep to run, with its settings checked. This process moves to its working directory."""
    saved = read_sweep(folder)
    if saved is None and folder.exists() and (not folder.is_dir() or set(os.listdir(folder)) - {".lock"}):
        raise InputError(f"it is in use, and has no {FILE}; name a new or empty folder", file=folder)
    sweep = saved or Sweep(working_directory=os.getcwd(), address=_address_in_environment())
    given = {
        "task": options.task,
        "flags": list(options.flags) or None,
        "seeds": None if options.seeds is None else parse_seeds(options.seeds),
        "address": options.address,
        "jobs": options.jobs,
        "runtime_env": options.runtime_env and os.path.abspath(options.runtime_env),
    }
    changes: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    if options.working_dir:
        changes |= {"working_directory": os.path.abspath(options.working_dir), "upload": True}
    elif options.task and not sweep.upload:
        changes["working_directory"] = os.getcwd()
    if options.address == _HERE:
        changes["address"] = None
    sweep = sweep.model_copy(update=changes)
    _check_launch(sweep, options)
    try:
        os.chdir(sweep.working_directory)
    except OSError as error:
        raise InputError(
            f"the sweep's paths start here: {error.strerror}. Give --task or --working-dir again",
            file=sweep.working_directory,
        ) from None
    sweep = with_grid(sweep, options.axes)
    if saved and sweep.grid.keys() != saved.grid.keys():
        raise InputError(
            f"this sweep varies {', '.join(saved.grid) or 'only the seed'}. To vary another setting, name a new "
            "folder; c3 report takes both",
            file=folder,
        )
    return checked_settings(sweep, folder)


def _address_in_environment() -> str | None:
    """As for `ray job submit`. An address that is not a job server's is for the trainer itself to join."""
    address = os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS", "")
    return address if address.startswith(_SCHEMES) else None


def _check_launch(sweep: Sweep, options: Options) -> None:
    if any(REDACTED in word for word in sweep.flags):
        raise InputError(f"a secret was not saved, so give the flags again: -- {' '.join(sweep.flags)}")
    if sweep.address is None:
        if (options.jobs or 1) > 1 or options.working_dir or options.runtime_env:
            raise InputError("--jobs, --working-dir and --runtime-env are for Ray jobs, and need --address")
    elif REDACTED in sweep.address:
        raise InputError(f"a secret was not saved, so give the address again: --address {sweep.address}")
    elif not sweep.address.startswith(_SCHEMES):
        raise InputError(f"--address takes a Ray job server's, such as http://127.0.0.1:8265, or {_HERE}")
    elif redact_command(sweep.flags) != sweep.flags:
        raise InputError(
            "the flags hold a secret, and Ray shows each job's command to all who use the cluster. "
            "Set it in the cluster's environment instead"
        )
