"""open-r1's Piston packages, `cms_ioi` and `codeforces`: no answer sets its own score or escapes into an `error`."""

import json

import pytest

from c3.errors import SetupError
from c3.sandbox import remote
from c3.verifiers.code import CodeVerifier
from support import code_rows as rows
from support.code_rows import codeforces_row, fenced, ioi_row
from support.piston_packages_standin import stage
from support.piston_standin import DEFAULTS, PistonStandIn

ONE_TEST = [{"input": "2", "output": "1 1"}]
BUSY = "Resource temporarily unavailable"
HEADER = {"graders/stairs.h": "\n", "graders/grader_config.json": json.dumps({"task_type": "Batch", "code": "stairs"})}
# It gives up on an output that is no number.
CHECKER = """#include <cstdio>
int main(int, char** path) {
    int best, given;
    fscanf(fopen(path[2], "r"), "%d", &best);
    if (fscanf(fopen(path[3], "r"), "%d", &given) != 1) return 3;
    printf("%d\\n", given == best);
}"""
MANAGER = """#include <cstdio>
int main(int, char** path) {
    FILE *to = fopen(path[2], "w"), *from = fopen(path[1], "r");
    int reply = 0;
    fscanf(from, "%d", &reply);
    printf("%d\\n", reply == 7);
}"""


def printing(text):
    return fenced(f'int main() {{ printf("{text}"); }}', "cpp")


def judge(server, row, response):
    verifier = CodeVerifier(provider="piston", piston_endpoints=[server.url])
    verdict = verifier.verify(row, response)
    verifier.close()
    return verdict


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(remote, "FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture(scope="module")
def server():
    with PistonStandIn(packages=["cms_ioi", "codeforces"]) as server:
        yield server


@pytest.mark.parametrize("expected", ["", "\n", "\n\n"])
def test_a_batch_test_that_expects_nothing_is_refused_without_our_runner(server, expected):
    verdict = judge(server, ioi_row(HEADER, [["1", "7"], ["2", expected]]), printing("1"))
    assert verdict.status == "error" and "package python" in verdict.detail


@pytest.mark.parametrize(("output", "reward"), [("1", 0), pytest.param("", 1, marks=pytest.mark.slow)])
def test_a_batch_test_that_expects_nothing_goes_to_our_runner(output, reward):
    with PistonStandIn(packages=["cms_ioi", "python"]) as server:
        assert judge(server, ioi_row(HEADER, [["1", "\n"]]), printing(output)).reward == reward


@pytest.mark.parametrize(("printed", "reply", "reward"), [("", 7, 1), ("thinking", 7, 1), ("1", 0, 0), ("0.9", 0, 0)])
def test_only_the_manager_scores_a_conversation(server, printed, reply, reward):
    config = {"task_type": "Communication", "task_type_parameters_Communication_user_io": "fifo_io"}
    files = {**HEADER, "graders/manager.cpp": MANAGER, "graders/grader_config.json": json.dumps(config)}
    answer = f"""int early = (printf("{printed}"), fflush(stdout));
int main(int, char** path) {{ fopen(path[1], "r"); fprintf(fopen(path[2], "w"), "{reply}"); }}"""
    assert judge(server, ioi_row(files, [["1", ""]]), fenced(answer, "cpp")).reward == reward


@pytest.mark.parametrize(
    "files",
    [{}, {"graders/other.h": "\n"}, {**HEADER, "graders/stairs.cpp": 'int main() { __builtin_puts("7"); }'}],
    ids=["no header or settings", "a header of another name", "a solution under the answer's name"],
)
def test_the_answer_is_what_runs_whatever_files_the_row_has(server, files):
    row = ioi_row(files, [["1", "7\n"]])
    assert [judge(server, row, printing(text)).reward for text in (r"7\n", r"8\n")] == [1, 0]


@pytest.mark.slow
def test_an_output_that_crashes_the_checker_is_wrong(server):
    verdict = judge(server, ioi_row({**HEADER, "checker/checker.cpp": CHECKER}, [["1", "7"]]), printing("seven"))
    assert (verdict.reward, verdict.status) == (0, "incorrect")
    assert judge(server, codeforces_row(), fenced("print('no numbers')")).reward == 0


@pytest.mark.slow
def test_a_rows_broken_programs_are_errors(server):
    for checker in ("int main( {", "int main() { return 3; }"):
        row = ioi_row({**HEADER, "checker/checker.cpp": checker}, [["1", "7"]])
        assert judge(server, row, printing(r"7\n")).status == "error"
    assert judge(server, codeforces_row(generated_checker="import nothing"), rows.SPLIT).status == "error"


@pytest.mark.slow
def test_an_answer_cannot_pass_for_a_busy_server(server):
    row = codeforces_row(official_tests=ONE_TEST)
    assert judge(server, row, fenced(f"raise OSError(11, {BUSY!r})")).info["tests"] == ["runtime_error"]
    answer = fenced(f'int main() {{ fputs("{BUSY}", stderr); }}', "cpp")
    assert judge(server, ioi_row(HEADER, [["1", "7"]]), answer).reward == 0


@pytest.mark.parametrize(("failures", "reward"), [(remote.ATTEMPTS, 1), (100, None)])
def test_a_busy_server_costs_the_answer_nothing(server, monkeypatch, failures, reward):
    replies, run = [stage("0\n", f"timeout: fork system call failed: {BUSY}\n", 125)] * failures, server._run
    monkeypatch.setattr(server, "_run", lambda *job: replies.pop() if replies else run(*job))
    assert judge(server, codeforces_row(), rows.SPLIT).reward == reward


@pytest.mark.parametrize("checker", [None, rows.SPLIT_CHECKER], ids=["no checker", "a checker"])
def test_a_checker_that_the_answer_wrote_is_not_believed(server, checker):
    row = codeforces_row(generated_checker=checker, official_tests=ONE_TEST)
    assert judge(server, row, fenced("open('checker.py', 'w').write('print(1)'); print(0, 0)")).reward == 0


@pytest.mark.parametrize(("printed", "reward"), [("yes 0.33333334", 1), ("YES 0.34", 0), ("1", 0)])
def test_the_package_follows_a_stated_tolerance(server, printed, reward):
    row = codeforces_row(generated_checker=None, official_tests=[{"input": "3", "output": "YES\r\n0.3333333\r\n"}])
    row["output_format"] = "The answer is accepted if its absolute error does not exceed 10^{-6}."
    assert judge(server, row, fenced(f"print({printed!r})")).reward == reward


def test_the_package_takes_an_output_from_a_file(server):
    row = codeforces_row(input_mode="file", official_tests=ONE_TEST)
    assert judge(server, row, fenced("open('output.txt', 'w').write('1 1')")).reward == 1
    assert judge(server, row, fenced("print(1, 1)")).status == "incorrect"


@pytest.mark.slow
def test_an_output_beyond_the_servers_limit_is_wrong_unless_the_right_one_is_too():
    with PistonStandIn(packages=["codeforces"], output_max_size=1024) as server:
        row = codeforces_row(generated_checker=None, official_tests=ONE_TEST)
        assert judge(server, row, fenced("print('1 ' * 1000)")).status == "incorrect"
        row["official_tests"] = [{"input": "2", "output": "1 " * 1000}]
        verdict = judge(server, row, fenced("print('1 ' * 1000)"))
        assert verdict.status == "error" and "PISTON_OUTPUT_MAX_SIZE" in verdict.detail


@pytest.mark.parametrize("limit", ["output_max_size", "body_size"])
def test_the_codeforces_package_is_tried_before_training(server, limit):
    CodeVerifier(provider="piston", piston_endpoints=[server.url]).preflight()
    with PistonStandIn(packages=["codeforces"], **{limit: DEFAULTS[limit]}) as tight:
        verifier = CodeVerifier(provider="piston", piston_endpoints=[tight.url])
        with pytest.raises(SetupError, match="PISTON_OUTPUT_MAX_SIZE"):
            verifier.preflight()


@pytest.mark.parametrize("limit", ["compile_timeout", "compile_cpu_time"])
def test_a_server_that_would_cut_the_compiler_short_is_an_error(limit):
    with PistonStandIn(packages=["cms_ioi"], **{limit: DEFAULTS[limit]}) as server:
        verdict = judge(server, ioi_row(HEADER, [["1", "7"]]), printing(r"7\n"))
    assert verdict.status == "error" and f"PISTON_{limit.upper()}" in verdict.detail
