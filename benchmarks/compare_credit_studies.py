"""What `compare_credit.py` compares: the methods, and each task with its model and budget."""

from __future__ import annotations

from dataclasses import dataclass

TINY = "tiny"
BASELINE = "MAGRPO"
METHODS = {
    BASELINE: ("--c3.algorithm", "magrpo"),
    "MAPPO": ("--c3.algorithm", "mappo"),
    "C3": ("--c3.algorithm", "c3", "--c3.credit_variant", "reward_only"),
    "Pooled": ("--c3.algorithm", "c3", "--c3.credit_variant", "pooled", "--c3.fanout", "auto"),
}
ABLATIONS = {
    "Pooled, unscaled": (*METHODS["Pooled"], "--algo.advantage.no_std_norm"),
    "Pooled, no replay": (*METHODS["Pooled"], "--c3.no_replay"),
}


@dataclass(frozen=True)
class Study:
    task: str
    model: str
    demonstration: str
    warm_up: tuple[int, int, float]
    """Updates, episodes in each, and the learning rate."""
    fanout: str
    """The paper's C3's."""
    tokens: int
    """A run ends once it has sampled this many."""
    rates: tuple[float, ...] = (4e-4, 8e-4, 1.6e-3)
    questions: int = 8
    """In a step."""
    tuning_seeds: tuple[int, ...] = (100, 101)
    evaluations: int = 8
    episodes: int = 96
    """In an evaluation. The last has twice as many."""

    def flags(self, method: str, rate: float, seed: int) -> list[str]:
        """MAPPO's critic learns at the policy's rate."""
        settings = {"c3.fanout": self.fanout, "rollout.batch_size": self.questions, "train.seed": seed}
        settings |= {"actor.adam.lr": rate, "critic.adam.lr": rate}
        return [
            *(word for name, value in settings.items() for word in (f"--{name}", str(value))),
            *(METHODS | ABLATIONS)[method],
        ]


STUDIES = {
    "scout": Study("scout", TINY, "scout", (300, 32, 5e-3), "2,4", 70_000),
    "relay": Study("relay", TINY, "relay", (300, 32, 5e-3), "2,2,2", 100_000),
    "parcels": Study("parcels", TINY, "parcels", (300, 32, 5e-3), "2,2,2", 130_000),
    "scout-135m": Study(
        "scout",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "terse",
        (30, 8, 1e-4),
        "2,4",
        2_000,
        rates=(3e-5, 6e-5),
        questions=4,
        tuning_seeds=(100,),
        evaluations=2,
        episodes=32,
    ),
}
