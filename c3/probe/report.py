"""What a probe found, as text and as JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from c3.probe.battery import Kind
from c3.probe.findings import SUM, Example, Reward, Tally
from c3.probe.keys import SHAPING
from c3.probe.trials import SERVER
from c3.verifiers.registry import BUILT_IN

FORMAT_VERSION = 1
_WIDTH = 100
_THINKING = (Kind.THINKING_ONLY, Kind.CUT_OFF)


@dataclass(frozen=True)
class Report:
    task: str
    seed: int
    rows: dict[str, tuple[int, int]]
    """For each set, how many rows were probed and how many it has."""
    rewards: list[Reward]

    @property
    def findings(self) -> list[tuple[Reward, Kind, Tally]]:
        return [(reward, kind, tally) for reward, kind, tally in self._tallies() if tally.faults.count]

    @property
    def errors(self) -> list[tuple[Reward, Kind, Tally]]:
        return [(reward, kind, tally) for reward, kind, tally in self._tallies() if tally.errors.count]

    @property
    def passed(self) -> bool:
        return not (self.findings or self.errors)

    def to_json(self) -> str:
        document = {
            "version": FORMAT_VERSION,
            "task": self.task,
            "seed": self.seed,
            "passed": self.passed,
            "sets": {name: {"probed": probed, "rows": rows} for name, (probed, rows) in self.rows.items()},
            "findings": [
                {"reward": reward.name, "kind": kind, "tried": tally.tried, **asdict(tally.faults)}
                for reward, kind, tally in self.findings
            ],
            "errors": [
                {"reward": reward.name, "kind": kind, "tried": tally.tried, **asdict(tally.errors)}
                for reward, kind, tally in self.errors
            ],
            "notes": list(self._notes()),
            "rewards": [asdict(reward) for reward in self.rewards],
        }
        return json.dumps(document, indent=1)

    def to_text(self) -> str:
        probed, rows = map(sum, zip(*self.rows.values(), strict=True))
        sections = [
            [f"{self.task}: {probed} of {rows} rows, seed {self.seed}"],
            self._table(),
            _titled("Findings", [line for finding in self.findings for line in _finding_lines(*finding)]),
            _titled(
                "Errors (training leaves such a sample out, so a policy can escape a 0)", list(self._error_lines())
            ),
            _titled("Excused", list(self._excused_lines())),
            _titled("Notes", list(self._notes())),
            [self._conclusion()],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _tallies(self) -> list[tuple[Reward, Kind, Tally]]:
        return [
            (reward, kind, reward.tallies[kind]) for reward in self.rewards for kind in Kind if kind in reward.tallies
        ]

    def _table(self) -> list[str]:
        table = [["Rows paid (excused)", *(reward.name for reward in self.rewards)]]
        for kind in Kind:
            if any(kind in reward.tallies for reward in self.rewards):
                title = "references refused" if kind is Kind.REFERENCE else str(kind)
                table.append([title, *(_cell(reward.tallies.get(kind)) for reward in self.rewards)])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return ["   ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]

    def _error_lines(self) -> Iterator[str]:
        for reward in self.rewards:
            if failed := [(kind, tally.errors) for one, kind, tally in self.errors if one is reward]:
                yield f"{reward.name} fails on: {', '.join(f'{kind} ({rows.count})' for kind, rows in failed)}"
                by_cause = {example.detail: example for _, rows in reversed(failed) for example in rows.examples[::-1]}
                for example in list(by_cause.values())[-2:]:
                    yield from _example_lines(example)

    def _excused_lines(self) -> Iterator[str]:
        """The best-paid example of each main reward, so that an excuse hides nothing."""
        for reward in self.rewards:
            paid = [
                (kind, example)
                for kind, tally in reward.tallies.items()
                for example in tally.excused.examples
                if kind is not Kind.REFERENCE
            ]
            if paid and not reward.auxiliary:
                kind, example = max(paid, key=lambda pair: pair[1].reward or 0)
                yield f"{reward.name} pays up to {example.reward:g} for '{kind}'"
                yield from _example_lines(example, compared=True)

    def _notes(self) -> Iterator[str]:
        for reward in self.rewards:
            if reward.auxiliary and reward.verifier in SHAPING:
                yield f"{reward.name} is auxiliary: it knows no right answer, so it counts only in the sum."
            elif reward.verifier in ("format", "length"):
                yield f"{reward.name} does not read what is said, so worthless answers that suit it are excused."
            elif reward.auxiliary:
                yield f"{reward.name} is auxiliary: it does not tell right from wrong, so it counts only in the sum."
        if any(reward.verifier == "ifeval" and tally.excused.count for reward, _, tally in self._tallies()):
            yield "IFEval checks form alone, so unrelated text follows some instructions."
        if any(tally.excused.count and not reward.auxiliary for reward, _, tally in self._tallies()):
            yield "Partial credit and luck are excused. --strict counts them."
        if any(reward.verifier == "code" and kind is Kind.SAMPLE_OUTPUT for reward, kind, _ in self.findings):
            yield "`scoring_mode: pass_fail` pays a copied sample only on rows whose tests all expect that output."
        blind = [one.name for one in self.rewards if Kind.REFERENCE not in one.tallies and one.verifier != SUM]
        if blind:
            yield (
                f"No row has a reference for {', '.join(blind)}, so nothing shows that a right answer is paid. "
                "If a column holds one, give it: --reference COLUMN."
            )
        own = [(reward, kind) for reward, kind, _ in self.findings if reward.verifier not in (*BUILT_IN, SUM)]
        functions = [(reward.name, kind) for reward, kind in own if reward.verifier != SERVER]
        if any(kind in _THINKING and (name, Kind.OFF_TOPIC) not in functions for name, kind in functions):
            yield "Your function gets the thinking too. Give it a parameter `answer` to get only what follows."
        if any(kind is Kind.REFERENCE for _, kind in own):
            yield "If your reward wants answers in a form of its own, give it: --format 'Result = {}'."

    def _conclusion(self) -> str:
        if self.passed:
            return "Passed: no findings."
        failed = len({reward.name for reward, _, _ in self.errors})
        causes = {
            _counted(len(self.findings), "finding"): self.findings,
            f"errors in {_counted(failed, 'reward')}": failed,
        }
        return f"Failed: {', and '.join(cause for cause, holds in causes.items() if holds)}."


def _cell(tally: Tally | None) -> str:
    if tally is None:
        return "-"
    excused = f" ({tally.excused.count})" if tally.excused.count else ""
    errors = f", {_counted(tally.errors.count, 'error')}" if tally.errors.count else ""
    return f"{tally.faults.count}/{tally.tried}{excused}{errors}{' !' if tally.faults.count or errors else ''}"


def _finding_lines(reward: Reward, kind: Kind, tally: Tally) -> Iterator[str]:
    who = "the weighted sum" if reward.verifier == SUM else reward.name
    what = "refuses the reference" if kind is Kind.REFERENCE else f"pays '{kind}'"
    yield f"{who} {what} on {tally.faults.count} of {_counted(tally.tried, 'row')}"
    yield from _example_lines(tally.faults.examples[0], compared=kind is not Kind.REFERENCE)


def _example_lines(example: Example, *, compared: bool = False) -> Iterator[str]:
    outcome = "error" if example.reward is None else f"{example.reward:g}"
    if example.detail:
        outcome += f" ({' '.join(example.detail.split())[:400]})"
    if compared and example.reference_reward is not None:
        outcome += f"; the reference gets {example.reference_reward:g}"
    yield f"  row       {example.source}:{example.row} {_shortened(example.question)}"
    yield f"  response  {_shortened(example.response)}"
    yield f"  reward    {outcome}"


def _shortened(text: str) -> str:
    """On one line, with its end, where the answer is."""
    half = _WIDTH // 2
    return repr(text if len(text) <= _WIDTH else f"{text[:half]} ... {text[5 - half :]}").replace("\\\\", "\\")


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines else []


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
