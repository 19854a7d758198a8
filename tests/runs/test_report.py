import json
import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.errors import InputError
from c3.report import charts
from c3.report.curves import draw_curves
from c3.report.findings import find_troubles
from c3.report.groups import group_runs
from c3.report.page import render_report
from c3.report.run import load_runs
from c3.report.tables import check_tables, setting_rows
from c3.verifiers.base import Verdict
from support.saved_run import FOLLOWED, MISSED, duo_tree, save_run, steps, tool_tree


def troubles(folder, metrics, **rollouts):
    (run,) = load_runs([save_run(folder / "run", metrics, **rollouts)])
    return {finding.title: finding.evidence for finding in find_troubles(run)}


def with_evaluation(rows, first, last, half_interval):
    def scores(value):
        ends = {"": value, "_low": value - half_interval, "_high": value + half_interval}
        return {f"eval/heldout/accuracy{end}": score for end, score in ends.items()}

    return [{"step": 0, **scores(first)}, *rows[:-1], {**rows[-1], **scores(last)}]


def c3(*arguments, cwd=None):
    return subprocess.run([sys.executable, "-m", "c3.cli", *arguments], capture_output=True, text=True, cwd=cwd)


@pytest.mark.parametrize(
    ("series", "title", "evidence"),
    [
        ({"groups_without_signal": lambda step: 0.75 * (step > 10)}, "Groups without signal", "75% of groups"),
        ({"truncated_rate": lambda step: 0.4 * (step > 10)}, "Truncation", "40% of responses"),
        ({"truncated_rate": lambda _: 0.4, "thinking_cut_rate": lambda _: 0.3}, "Truncation", "30% ended while"),
        ({"verifier_error_rate": lambda step: 0.125 * (step == 3)}, "Verifier errors", "1 of 20 steps"),
        ({"distinct_response_rate": lambda step: 0.25 if step > 10 else 1}, "Mode collapse", "25% of"),
        ({"modebench/pcmd": lambda step: 0.2 if step > 10 else 0.6}, "Mode collapse", "from 0.60 to 0.20"),
        ({"entropy": lambda step: 0.1 if step > 10 else 0.6}, "Entropy is collapsing", "from 0.6 to 0.1"),
        ({"engine_gap": lambda step: 0.05 if step > 10 else 0.01}, "Engine and trainer drift apart", "lately by 0.05"),
        ({"rewarded_length_mean": lambda step: 90 if step > 10 else 400}, "Rewarded answers are much shorter", "to 90"),
        ({"rewarded_similarity": lambda step: 0.7 if step > 10 else 0.1}, "Rewarded answers are more alike", "70%"),
        ({"kl": lambda step: None if step > 6 else 0}, "A metric is not finite", "at step 7"),
    ],
)
def test_each_trouble_is_flagged_alone(tmp_path, series, title, evidence):
    found = troubles(tmp_path, steps(20, **series))
    assert list(found) == [title]
    assert evidence in found[title]


def test_the_drift_and_noise_of_a_healthy_run_are_not_flagged(tmp_path):
    rng = random.Random(0)
    series = {
        "entropy": lambda step: (0.6 - 0.01 * step) * rng.uniform(0.8, 1.2),
        "engine_gap": lambda step: 1e-7 * step**2,
        "rewarded_length_mean": lambda step: (900 - 8 * step) * rng.uniform(0.8, 1.2),
        "rewarded_similarity": lambda step: rng.uniform(0.5, 0.8),
    }
    assert troubles(tmp_path, steps(30, **series)) == {}


@pytest.mark.parametrize(("count", "is_checked"), [(9, False), (10, True)])
def test_a_page_claims_only_the_checks_that_it_could_make(tmp_path, count, is_checked):
    assert ("collapsing entropy" in render_report([save_run(tmp_path / "run", steps(count))])) == is_checked


def test_a_trouble_that_has_passed_is_not_flagged(tmp_path):
    rows = steps(20, truncated_rate=lambda step: float(step < 10), groups_without_signal=lambda step: float(step < 10))
    assert troubles(tmp_path, rows, rollouts={20: [duo_tree(number) for number in range(4)]}) == {}


@pytest.mark.parametrize(
    ("slope", "last", "half_interval", "flagged"),
    [(0.04, 0.3, 0.1, True), (0.04, 0.3, 0.3, False), (0.04, 0.7, 0.1, False), (-0.01, 0.3, 0.1, False)],
)
def test_reward_must_rise_and_evaluation_fall_beyond_its_interval(tmp_path, slope, last, half_interval, flagged):
    rows = with_evaluation(steps(20, reward_mean=lambda step: 0.2 + slope * step), 0.5, last, half_interval)
    assert ("Reward rises while evaluation falls" in troubles(tmp_path, rows)) == flagged


def test_one_answer_to_every_prompt_is_a_collapse(tmp_path):
    found = troubles(tmp_path, steps(2), rollouts={2: [duo_tree(number, text="ok") for number in range(4)]})
    assert "4 of 4 prompts" in found["Mode collapse"]


def test_errors_in_evaluation_are_flagged_with_their_cause(tmp_path):
    trees = [duo_tree(number) for number in range(30)] + [duo_tree(30, verdicts=[Verdict.error("router is down")])]
    assert "router is down" in troubles(tmp_path, steps(2), evaluations={0: trees})["Verifier errors"]
    assert "answer 30.2" in render_report([tmp_path / "run"])


def test_verdicts_are_counted_by_instruction_and_by_test_at_both_ends(tmp_path):
    program = Verdict(0.5, "incorrect", info={"tests": ["passed", "time_limit"]})
    folder = save_run(
        tmp_path / "run",
        evaluations={0: [duo_tree(verdicts=[MISSED])], 5: [duo_tree()], 10: [duo_tree(verdicts=[FOLLOWED])]},
        rollouts={1: [duo_tree(verdicts=[program])]},
    )
    instructions, tests = check_tables(load_runs([folder])[0])
    assert (instructions.steps, instructions.rows) == (
        [0, 10],
        {"lowercase": [(2, 2), (2, 2)], "no_comma": [(0, 2), (2, 2)]},
    )
    assert tests.rows == {"passed": [(2, 4)], "time_limit": [(2, 4)]}


def test_runs_of_one_name_are_told_apart_and_only_differences_are_listed(tmp_path):
    first = save_run(tmp_path / "a/run", config={"lr": 1e-5, "seed": 1})
    second = save_run(tmp_path / "b/run", config={"lr": 2e-5, "seed": 1, "top_k": 20})
    runs = load_runs([first, second, first])
    differing, shared = setting_rows(group_runs(runs))
    assert [run.name for run in runs] == ["a/run", "b/run"]
    assert (differing["lr"], differing["top_k"]) == (["1e-05", "2e-05"], ["–", "20"])
    assert shared["seed"] == "1" and "seed" not in differing


def test_a_run_in_progress_is_read_up_to_its_torn_lines(tmp_path):
    folder = save_run(tmp_path / "run", steps(3), rollouts={3: [duo_tree(text="half a pair \ud83d")]})
    for name in ("metrics.jsonl", "rollouts/step_000003.jsonl"):
        with (folder / name).open("ab") as file:
            file.write(b'{"step": 4, "text": "\xe2\x82')
    done = c3("report", folder)
    assert (done.returncode, done.stdout.strip()) == (0, str(folder / "report.html")), done.stderr
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert '>3 <span class="tag">unfinished' in page and "half a pair" in page


def test_a_tree_of_version_1_opens(tmp_path):
    folder = save_run(tmp_path / "run", steps(3), rollouts={3: [duo_tree()]})
    (path,) = (folder / "rollouts").iterdir()
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 1}) + "\n")
    page = render_report([folder])
    assert "answer 1.5" in page and "turn 1" not in page and "<h2>Episodes" not in page


def test_a_long_episode_keeps_its_first_and_last_turns(tmp_path):
    page = render_report([save_run(tmp_path / "run", steps(3), rollouts={3: [tool_tree("x" * 10**6, turns=2000)]})])
    assert "1988 turns are left out" in page and "turn 2002" in page and len(page) < 100_000


def test_failed_calls_and_causes_of_ending_are_drawn_counted_and_flagged(tmp_path):
    metrics = steps(10, **{"episode/turns_mean": lambda step: 3, "tools/failure_rate": lambda step: 0.5 * (step > 8)})
    metrics[0] |= {"episode/end/max_len": 1.0}
    for row in metrics[8:]:
        row |= {"episode/end/max_turns": 0.75, "episode/end/answered": 0.25, "tools/timeout_rate": 0.5}
    (run,) = load_runs([save_run(tmp_path / "run", metrics, rollouts={3: [tool_tree()]})])
    legends = {chart.title: [entry[1:] for entry in chart.legend] for chart in draw_curves(group_runs([run])).episodes}
    assert legends == {
        "Turns": [("run", 3)],
        "Why episodes ended": [("answered", 0.25), ("max_turns", 0.75), ("max_len", 0)],
        "Share of calls that failed": [("timeout", 0.5)],
    }
    assert [table.rows for table in check_tables(run)] == [{"bad_call": [(2, 3)], "lookup: ok": [(1, 3)]}]
    failing, limited = find_troubles(run)
    assert "50% of calls" in failing.evidence and "75% of episodes were ended by max_turns" in limited.evidence


def test_a_run_that_has_only_just_started_has_a_report(tmp_path):
    folder = save_run(tmp_path / "run")
    (folder / "metrics.jsonl").unlink()
    assert "No training step has ended yet" in render_report([folder])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("metrics.jsonl", '{"step": 1}\n{"ste\n{"step": 2}\n', "row 2: not valid JSON"),
        ("metrics.jsonl", "[]\n", "row 1: expected a JSON object"),
        ("metrics.jsonl", '{"kl": 1}\n', "row 1, field 'step'"),
        ("rollouts/step_000001.jsonl", '{"version": 9}\n', "format version 9"),
        ("rollouts/step_000001.jsonl", '{"version": 1}\n', "row 1, field 'question'"),
    ],
)
def test_damage_is_reported_with_its_place(tmp_path, name, content, message):
    folder = save_run(tmp_path / "run", rollouts={1: []})
    (folder / name).write_text(content)
    with pytest.raises(InputError, match=message):
        render_report([folder])


def test_a_folder_that_is_no_run_is_refused_without_a_traceback(tmp_path):
    done = c3("report", tmp_path)
    assert (done.returncode, done.stderr) == (2, f"error: {tmp_path} is not a run folder: it has no run.json\n")


def test_the_page_of_a_long_run_stays_small_and_keeps_spikes_and_endings(tmp_path):
    trees = [duo_tree(number, text="x" * 3_000 + "the end", verdicts=[FOLLOWED] * 32) for number in range(13)]
    saved = dict.fromkeys(range(6), trees)
    folder = save_run(tmp_path / "run", steps(10_000, kl=lambda step: 777.0 * (step == 4321)), saved, saved)
    page = render_report([folder])
    assert len(page) < 5_000_000
    assert ">800</text>" in page and "the end" in page and "26 more nodes" in page


@settings(max_examples=60)
@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=200), st.integers(0, 10**6))
def test_every_curve_stays_inside_its_frame(values, first_step):
    chart = charts.line_chart("t", [charts.Series("a", "c0", list(enumerate(values, first_step)))])
    points = [tuple(map(float, point.split(","))) for mark in chart.marks for point in mark.points.split()]
    assert points and 2 <= len(chart.y_ticks) <= 8
    assert all(charts.LEFT <= x <= charts.RIGHT and charts.TOP <= y <= charts.BOTTOM for x, y in points)
