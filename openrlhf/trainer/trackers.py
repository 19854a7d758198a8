"""Sends metrics to W&B and TensorBoard through upstream's loggers."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from types import SimpleNamespace

from openrlhf.settings import Settings
from openrlhf.utils.errors import UsageError
from openrlhf.utils.flag_values import upstream_namespace
from openrlhf.utils.logging_utils import TensorboardLogger, WandbLogger


def check_trackers(args: Settings) -> None:
    for package, wanted in (("wandb", _uses_wandb(args)), ("tensorboard", args.logger.tensorboard_dir)):
        if wanted and importlib.util.find_spec(package) is None:
            raise UsageError(f"{package} is not installed: pip install '.[{package}]' in the checkout")


class Trackers:
    def __init__(self, args: Settings, run_dir: Path, run_id: str) -> None:
        """`run_id` is the same after a resume, so that curves go on in the same place."""
        self._every = args.logger.logging_steps
        self._loggers: list[WandbLogger | TensorboardLogger] = []
        named = {"logger.wandb.run_name": args.logger.wandb.run_name or run_dir.name}
        if _uses_wandb(args):
            if args.logger.wandb.key:
                # Through the environment, since `wandb.login` would write the key to ~/.netrc.
                os.environ["WANDB_API_KEY"] = args.logger.wandb.key
            for name, value in {"WANDB_DIR": str(run_dir), "WANDB_RUN_ID": run_id, "WANDB_RESUME": "allow"}.items():
                os.environ.setdefault(name, value)
            self._loggers.append(_start_wandb(upstream_namespace(args, named | {"logger.wandb.key": None})))
        if args.logger.tensorboard_dir:
            folder = run_dir / Path(args.logger.tensorboard_dir).expanduser()
            self._loggers.append(
                TensorboardLogger(upstream_namespace(args, named | {"logger.tensorboard_dir": str(folder)}))
            )

    def log(self, step: int, metrics: dict[str, float]) -> None:
        evaluated = {key.removeprefix("eval/"): value for key, value in metrics.items() if key.startswith("eval/")}
        trained = {key: value for key, value in metrics.items() if not key.startswith("eval/")}
        for logger in self._loggers:
            if trained and step % self._every == 0:
                logger.log_train(step, trained)
            if evaluated:
                logger.log_eval(step, evaluated)

    def close(self) -> None:
        for logger in self._loggers:
            logger.close()


def _uses_wandb(args: Settings) -> bool:
    return bool(args.logger.wandb.key or args.logger.wandb.enable)


def _start_wandb(namespace: SimpleNamespace) -> WandbLogger:
    import wandb

    # W&B's metadata and console capture would copy the command line, and a key with it.
    wandb.setup(wandb.Settings(x_disable_meta=True, console="off"))
    logger = WandbLogger(namespace)
    # Upstream plots evaluations against eval/epoch, which it never logs.
    wandb.define_metric("eval/global_step")
    wandb.define_metric("eval/*", step_metric="eval/global_step", step_sync=True)
    return logger
