"""Stateful environments that are hard to fork, or that fail."""

import os
import random
import tempfile
import threading
import time
from pathlib import Path

import numpy as np


class Dice:
    def reset(self, prompt):
        self.rolls = []

    def roll(self):
        self.rolls.append(random.random() + np.random.random())
        return self.rolls

    def fail(self, how: str):
        self.rolls.append("spoilt")
        time.sleep(600) if how == "hang" else os._exit(1)

    async def get_reward(self):
        return 1 / len(self.rolls)


class Locked(Dice):
    def reset(self, **row):
        self.rolls, self._lock = [], threading.Lock()


class Unseeded(Dice):
    def roll(self):
        self.rolls.append(random.SystemRandom().random())
        return self.rolls


class Unforkable(Locked, Unseeded):
    pass


class OnDisk(Dice):
    def reset(self, folder, **row):
        self._file = Path(tempfile.mkdtemp(dir=folder), "rolls")

    def roll(self):
        with self._file.open("a") as file:
            file.write("x")
        return self._file.read_text()


class Broken(Dice):
    def reset(self, **row):
        raise ConnectionError("no server")


class Game:
    def __init__(self, folder="."):
        self.folder = folder

    def reset(self, seed=None, options=None):
        self.total = 0
        return f"seed {seed}, answer {options.get('answer')}", {}

    def step(self, action):
        if action == "where":
            Path(self.folder, "pid").write_text(str(os.getpid()))
            return os.environ.get("NODE_NAME", "here"), 0, False, False, {}
        self.total += int(action)
        return f"total {self.total}", np.float32(0.5), False, self.total > 9, {"suffix": "Go on."}

    def close(self):
        Path(self.folder, "closed").touch()


class Unrewarding:
    def reset(self): ...
