"""Draws prompts epoch by epoch, and turns them into the batches that steps train on."""

from __future__ import annotations

import hashlib
import math
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from openrlhf.settings import Settings
from openrlhf.trainer import prompt_history
from openrlhf.trainer.ppo_trainer_plugins import Batch, Group
from openrlhf.trainer.ppo_utils.dynamic_filtering import DynamicFilter

Drawn = tuple[int, Group]
"""A prompt's place in its epoch, and what was sampled for it."""


@dataclass
class Position:
    """Where the data stands after a batch. A checkpoint holds that of the last batch trained on."""

    step: int = 0
    epoch: int = 0
    next_prompt: int = 0
    buffered: list[int] = field(default_factory=list)
    """Prompts that passed the filter when the batch was already full. They are sampled again first."""
    dropped_in_a_row: int = 0
    passed_this_epoch: bool = False
    without_signal: prompt_history.History = field(default_factory=dict)
    carried: list[int] = field(default_factory=list)
    """Prompts whose responses are unfinished. A resumed run begins them again."""

    def copy(self) -> Position:
        return replace(self, buffered=[*self.buffered], carried=[*self.carried], without_signal={**self.without_signal})


def step_seed(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4], "big")


def planned_steps(args: Settings, prompts: int) -> int:
    """With dynamic filtering, skipped prompts or carried responses, and no `max_steps`, the data may run out sooner."""
    if args.max_steps is not None:
        return args.max_steps
    return args.train.num_episodes * math.ceil(prompts / args.rollout.batch_size)


class BatchFeed:
    def __init__(
        self,
        args: Settings,
        prompts_of: Callable[[int], list[object]],
        sample: Callable[[list[Group], Sequence[object], int], list[Group]],
        position: Position,
    ) -> None:
        self.args, self._prompts_of, self._sample = args, prompts_of, sample
        self._position = position.copy()
        self._skipped = 0
        self._unfinished: list[Group] = []
        self._prompts = prompts_of(position.epoch)
        self._steps = planned_steps(args, len(self._prompts))

    def next(self) -> tuple[Batch, Position] | None:
        """None when the run is over. An epoch's last batch may be short."""
        at = self._position
        discarded: list[Group] = []
        while at.step < self._steps:
            if self._epoch_is_over() and not at.carried and not self._start_epoch():
                break
            batch = self._filtered() if self.args.algo.dynamic_filtering_enable else self._unfiltered()
            discarded += batch.discarded
            if batch.groups:
                at.step, batch.discarded = batch.step, discarded
                if self.args.rollout.skip_prompts_without_signal:
                    batch.metrics["prompts_skipped"], self._skipped = self._skipped, 0
                if self.args.rollout.carry_after_tokens:
                    batch.metrics["prompts_carried"] = len(at.carried)
                return batch, at.copy()
        return None

    def _epoch_is_over(self) -> bool:
        return self._position.next_prompt >= len(self._prompts) and not self._position.buffered

    def _start_epoch(self) -> bool:
        at = self._position
        if self.args.max_steps is None and at.epoch + 1 >= self.args.train.num_episodes:
            return False
        at.epoch, at.next_prompt, at.passed_this_epoch = at.epoch + 1, 0, False
        self._prompts = self._prompts_of(at.epoch)
        return True

    def _draw(self, count: int) -> list[Drawn]:
        """The groups that end. There are some unless the epoch is over, and nothing is carried beyond its end."""
        drawn = self._draw_once(count)
        while self._position.carried and (not drawn or self._epoch_is_over()):
            drawn += self._draw_once(count)
        return drawn

    def _draw_once(self, count: int) -> list[Drawn]:
        at, skips = self._position, self.args.rollout.skip_prompts_without_signal
        places, at.buffered = at.buffered[:count], at.buffered[count:]
        while len(places) < count and at.next_prompt < len(self._prompts):
            chance = prompt_history.chance_of(at.without_signal, self._prompts[at.next_prompt]) if skips else 1
            if chance == 1 or step_seed(self.args.train.seed, "skip", at.epoch, at.next_prompt) < chance * 2**32:
                places.append(at.next_prompt)
            else:
                self._skipped += 1
            at.next_prompt += 1
        if not (places or at.carried):
            return []
        seed = step_seed(self.args.train.seed, at.step, at.epoch, (places or at.carried)[0])
        places = at.carried + places
        groups = self._sample(self._unfinished, [self._prompts[place] for place in places], seed)
        sampled = list(zip(places, groups, strict=True))
        at.carried = [place for place, group in sampled if not group.is_finished]
        self._unfinished = [group for group in groups if not group.is_finished]
        drawn = [(place, group) for place, group in sampled if group.is_finished]
        for place, group in drawn if skips else ():
            prompt_history.observe(at.without_signal, self._prompts[place], group.scores)
        return drawn

    def _unfiltered(self) -> Batch:
        groups = [group for _, group in self._draw(self.args.rollout.batch_size)]
        return Batch(self._position.step + 1, self._position.epoch, groups)

    def _filtered(self) -> Batch:
        at, at_once = self._position, self.args.rollout.vllm_generate_batch_size
        low, high = self.args.algo.dynamic_filtering_range
        # An epoch that may skip prompts cannot show that none passes.
        passed = at.passed_this_epoch or (at.epoch > 0 and bool(at.without_signal))
        keeper: DynamicFilter[Drawn] = DynamicFilter(
            low, high, dropped_in_a_row=at.dropped_in_a_row, passed_this_epoch=passed
        )
        filled = keeper.fill(
            self.args.rollout.batch_size, lambda missing: self._draw(at_once or missing), lambda drawn: drawn[1].scores
        )
        at.dropped_in_a_row, at.passed_this_epoch = keeper.dropped_in_a_row, keeper.passed_this_epoch
        kept = dict(filled.groups)
        if self.args.rollout.carry_after_tokens:
            # Sampling the surplus again would throw away the long responses that were carried to their end.
            kept |= keeper.surplus
        else:
            at.buffered += [place for place, _ in keeper.surplus]
        discarded = [group for place, group in filled.drawn if place not in kept]
        metrics = {"dynamic_filtering_pass_rate": filled.pass_rate or 0.0}
        return Batch(at.step + 1, at.epoch, list(kept.values()), discarded, metrics)


def running_ahead(
    generate: Callable[[], tuple[Batch, Position] | None], ahead: int
) -> Generator[tuple[Batch, Position], None, None]:
    """The batches of `generate`, of which a thread keeps `ahead` in the making."""
    thread = ThreadPoolExecutor(1, thread_name_prefix="rollouts")
    try:
        queue = deque(thread.submit(generate) for _ in range(ahead))
        while True:
            started = time.perf_counter()
            drawn = queue.popleft().result() if ahead else generate()
            if drawn is None:
                return
            drawn[0].metrics["timing/waiting"] = time.perf_counter() - started
            if ahead:
                queue.append(thread.submit(generate))
            yield drawn
    finally:
        # The batch in progress must end while its engines and verifiers still stand.
        thread.shutdown(cancel_futures=True)
