"""IOI and Codeforces rows, locally and through Piston's packages, and open-r1's reward functions."""

import inspect
import json

import pyarrow.parquet
import pytest

from c3.errors import InputError
from c3.rewards import open_r1
from c3.verifiers.code import CodeVerifier
from support import code_rows as rows
from support.code_rows import codeforces_row, fenced, ioi_row, stdio_row
from support.piston_standin import PistonStandIn


@pytest.fixture(scope="module")
def verifier():
    verifier = CodeVerifier()
    yield verifier
    verifier.close()


def call(function, pairs, **options):
    """Call a reward function as TRL does."""
    columns = {name: [row.get(name) for row, _ in pairs] for row, _ in pairs for name in row}
    completions = [[{"role": "assistant", "content": response}] for _, response in pairs]
    return function(completions, **columns, **{"provider_type": "local", "trainer_state": object(), **options})


def test_full_partial_and_zero_scores(verifier):
    def scores(answer):
        verdicts = [verifier.verify(row, answer) for row in rows.stairs_rows()]
        return [verdict.reward for verdict in verdicts], sum(verdict.info["points"] for verdict in verdicts)

    assert scores(rows.STAIRS_BEST) == ([1, 1, 1], 100)
    assert scores(rows.STAIRS_GREEDY) == ([1, 0.4, 0.4], 52)
    assert scores(rows.STAIRS_ONE) == ([1, 0, 0], 20)


def test_a_subtask_stops_at_its_first_zero(verifier):
    verdict = verifier.verify(rows.stairs_rows()[2], rows.STAIRS_ONE)
    assert (verdict.status, verdict.info["tests"]) == ("incorrect", ["wrong_answer", "skipped", "skipped"])


def test_an_answer_is_compiled_once(monkeypatch):
    verifier, commands = CodeVerifier(scoring_mode="pass_fail", test_batch_size=1), []
    run = verifier._sandbox.run
    monkeypatch.setattr(verifier._sandbox, "run", lambda runs: commands.append(runs[0][0].argv[0]) or run(runs))
    assert verifier.verify(stdio_row(language="c++"), rows.DOUBLE_CPP).reward == 1
    assert commands == ["g++", "./program", "./program", "./program"]
    verifier.close()


def test_the_checker_is_out_of_the_compilers_reach(verifier):
    verdict = verifier.verify(rows.stairs_rows()[0], fenced('#include "../checker/checker.cpp"', "cpp"))
    assert verdict.reward == 0 and "No such file" in verdict.detail


# Process i is told a number and must answer with that number plus i.
MANAGER = """#include <cstdio>
int main(int count, char** path) {
    int n, right = 0, users = count / 2;
    scanf("%d", &n);
    for (int i = 0; i < users; i++) {
        FILE *to = fopen(path[2 * i + 2], "w"), *from = fopen(path[2 * i + 1], "r");
        fprintf(to, "%d\\n", n); fclose(to);
        int reply;
        right += fscanf(from, "%d", &reply) == 1 && reply == n + i;
    }
    printf("%f\\n", double(right) / users);
}"""
STUB = """#include <cstdio>
#include <cstdlib>
int answer(int n, int index);
int main(int count, char** argument) {
    FILE *in = count > 2 ? fopen(argument[1], "r") : stdin, *out = count > 2 ? fopen(argument[2], "w") : stdout;
    int n;
    fscanf(in, "%d", &n);
    fprintf(out, "%d\\n", answer(n, atoi(argument[count - 1])));
}"""
TALKER = 'int answer(int n, int i) { if (n == 3) abort(); while (n == 4) asm(""); return n == 2 ? n : n + i; }'


@pytest.mark.parametrize("user_io", ["fifo_io", "std_io"])
def test_communication_tasks(verifier, user_io):
    prefix = "task_type_parameters_Communication_"
    config = {"task_type": "Communication", f"{prefix}num_processes": 2, f"{prefix}user_io": user_io}
    files = {"graders/manager.cpp": MANAGER, "graders/stub.cpp": STUB, "graders/grader_config.json": json.dumps(config)}

    def outcome(n, answer=TALKER):
        verdict = verifier.verify(ioi_row(files, [[f"{n}\n", ""]], time_limit=0.3), fenced(answer, "cpp"))
        return verdict.reward, *verdict.info["tests"]

    assert [outcome(1), outcome(2), outcome(4)] == [(1, "passed"), (0.5, "partial"), (0, "time_limit")]
    assert outcome(3)[0] == 0
    # It ends before it opens its pipes, which must not leave the manager waiting.
    assert outcome(1, "int early = (exit(0), 0);\nint answer(int, int) { return 0; }") == (0, "wrong_answer")


def test_a_rows_broken_programs_are_errors(verifier):
    assert verifier.verify(codeforces_row(generated_checker="import nothing"), rows.SPLIT).status == "error"
    assert verifier.verify(codeforces_row(), fenced("print('no numbers')")).reward == 0
    row = ioi_row({"graders/grader.cpp": "int main( {"}, [["1", "1"]])
    assert "grader.cpp does not compile" in verifier.verify(row, rows.STAIRS_BEST).detail


def test_codeforces_files_and_tokens(verifier):
    tests = [{"input": "2\r\n", "output": "YES\r\n1 Two\r\n"}]
    row = codeforces_row(official_tests=tests, generated_checker=None, input_mode="file")
    answer = "n = int(open('input.txt').read()); open('output.txt', 'w').write(f'yes {n - 1}\\n\\n%s')"
    assert [verifier.verify(row, fenced(answer % word)).reward for word in ("Two", "two")] == [1, 0]
    assert verifier.verify(row, fenced("print('YES 1 Two')")).reward == 0


def test_further_codeforces_tests_come_from_their_folder(verifier, tmp_path, monkeypatch):
    table = pyarrow.table({"problem_id": ["7/A", "7/B"], "input": ["1", "9"], "output": ["", ""]})
    pyarrow.parquet.write_table(table, tmp_path / "test_cases_0007.parquet")
    monkeypatch.setenv("CF_TESTS_FOLDER", str(tmp_path))
    assert verifier.verify(codeforces_row(), rows.SPLIT).info["tests"] == ["passed"] * 4 + ["wrong_answer"]


CF_BATCH = [
    (codeforces_row(), rows.SPLIT),
    (codeforces_row(), fenced("print(1, min(4, int(input()) - 1))")),
    (codeforces_row(), "I give up."),
    (codeforces_row(language="cpp"), fenced("int main( {", "cpp")),
    (codeforces_row(official_tests=[]), rows.SPLIT),
]


@pytest.mark.parametrize(
    ("mode", "full", "half"), [("weighted_sum", 1.1, 0.05), ("partial", 1, 0.5), ("pass_fail", 1, 0)]
)
def test_cf_code_reward_keeps_its_scale(mode, full, half):
    assert call(open_r1.cf_code_reward, CF_BATCH, scoring_mode=mode) == [full, half, -1, -0.1, None]


def test_patch_code_brings_back_old_python():
    pairs = [(codeforces_row(), fenced("from fractions import gcd\nprint(int(input()) - 1, gcd(2, 3))"))]
    assert [call(open_r1.cf_code_reward, pairs, patch_code=patch) for patch in (False, True)] == [[0], [1.1]]


def test_code_reward_and_its_binary_form():
    pairs = [(stdio_row(), rows.DOUBLE), (stdio_row(), fenced("print(2)")), (stdio_row(language="cpp"), "")]
    assert call(open_r1.code_reward, pairs) == [1, 1 / 3, 0]
    assert call(open_r1.binary_code_reward, pairs) == [1, 0, 0]
    with pytest.raises(InputError, match="mixes cpp and python"):
        call(open_r1.code_reward, pairs, enforce_same_language=True)


def test_pistons_packages_give_the_same_rewards():
    with PistonStandIn(packages=["cms_ioi", "codeforces"]) as piston:
        options = {"provider_type": "piston", "piston_endpoints": piston.url}
        assert call(open_r1.cf_code_reward, CF_BATCH, **options) == [1.1, 0.05, -1, -0.1, None]
        pairs = [(row, rows.STAIRS_GREEDY) for row in rows.stairs_rows()[:2]] + [(rows.stairs_rows()[0], "")]
        assert call(open_r1.ioi_code_reward, pairs, test_batch_size=-1, **options) == [1, 0.4, 0]
        assert call(open_r1.code_reward, [(stdio_row(), rows.DOUBLE)], **options) == [None]
    job = next(job for job in piston.requests if job["language"] == "cms_ioi")
    assert [file["name"] for file in job["files"]][:3] == ["graders/stairs.cpp", "input.txt", "correct_output.txt"]
    assert (job["language"], job["run_timeout"], job["run_memory_limit"]) == ("cms_ioi", 4000, 256 * 2**20)


def test_the_signatures_are_open_r1s():
    def defaults(function):
        return [(name, one.default) for name, one in inspect.signature(function).parameters.items()][1:-1]

    code = [("num_parallel", 2), ("provider_type", "e2b"), ("enforce_same_language", False)]
    assert defaults(open_r1.code_reward) == defaults(open_r1.binary_code_reward) == code
    assert defaults(open_r1.ioi_code_reward) == [("test_batch_size", 1), ("provider_type", "piston")]
    contest = [("test_batch_size", 1), ("patch_code", False), ("scoring_mode", "weighted_sum")]
    assert defaults(open_r1.cf_code_reward) == contest
