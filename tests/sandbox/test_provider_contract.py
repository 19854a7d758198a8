"""One suite for every provider, direct and through the router. The live ones need C3_LIVE_TESTS=1 and a key."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from c3.verifiers.code import CodeVerifier
from support import code_rows as rows
from support.code_rows import fenced, stdio_row
from support.piston_standin import PistonStandIn
from support.provider_standins import E2BStandIn, MorphStandIn
from support.shapes_code import SHAPES

STAND_INS = {"e2b": E2BStandIn, "morph": MorphStandIn, "piston": PistonStandIn}
LIVE_VARIABLES = {"e2b": "E2B_API_KEY", "morph": "MORPH_API_KEY", "piston": "PISTON_ENDPOINTS"}
QUICK = ["local-direct", "e2b-direct", "morph-direct", "piston-direct", "e2b-router"]
SLOW = [pytest.param(f"{provider}-router", marks=pytest.mark.slow) for provider in ("local", "morph", "piston")]
LIVE = [pytest.param(f"{provider}-live", marks=pytest.mark.live) for provider in LIVE_VARIABLES]


@pytest.fixture(scope="module", params=[*QUICK, *SLOW, *LIVE])
def verifier(request):
    provider, way = request.param.split("-")
    if way == "live" and not (os.environ.get("C3_LIVE_TESTS") == "1" and os.environ.get(LIVE_VARIABLES[provider])):
        pytest.skip(f"set C3_LIVE_TESTS=1 and {LIVE_VARIABLES[provider]}")
    with ExitStack() as outer:
        service = outer.enter_context(STAND_INS[provider]()) if provider != "local" and way != "live" else None
        environment, options = service.environment if service else {}, {}
        with ExitStack() as stack:
            if way == "router":
                router = rows.running_router("--provider", provider, "--max_num_sandboxes", "2", **environment)
                key = f"{provider}_router_url" if provider in ("e2b", "morph") else "router_url"
                options[key] = stack.enter_context(router).removeprefix("http://")
            else:
                patch = stack.enter_context(pytest.MonkeyPatch.context())
                for name, value in environment.items():
                    patch.setenv(name, value)
            verifier = CodeVerifier(provider=provider, num_parallel=2 if way != "router" else 8, **options)
            stack.callback(verifier.close)
            verifier.preflight()
            yield verifier
        if provider in ("e2b", "morph") and service:
            assert service.running == {}
            assert 1 <= len(service.started) == service.most_at_once <= 2
            assert all(0 < settings["ttl"] <= 3600 for settings in service.started)


def test_each_test_gets_its_own_result(verifier):
    code = """\
n = int(input())
while n == 2: pass
if n == 3: raise KeyError("three")
if n == 4: x = bytearray(200 * 2**20)
while n == 5: print("x" * 100_000)
print(2 * n if n != 6 else 0)"""
    row = stdio_row([(f"{n}\n", f"{2 * n}\n") for n in range(1, 9)], time_limit=0.4, memory_limit=64)
    verdict = verifier.verify(row, fenced(code))
    failures = ["time_limit", "runtime_error", "memory_limit", "output_limit", "wrong_answer"]
    assert verdict.info["tests"] == ["passed", *failures, "passed", "passed"]
    assert (verdict.reward, verdict.status) == (3 / 8, "incorrect")


def test_python_and_cpp_mix_in_one_batch(verifier):
    batch = [
        (stdio_row(), rows.DOUBLE),
        (stdio_row(language="cpp"), rows.DOUBLE_CPP),
        (stdio_row(language="cpp"), fenced("int main( {", "cpp")),
        (stdio_row(), fenced("print(2)")),
    ]
    with ThreadPoolExecutor(4) as threads:
        verdicts = list(threads.map(lambda pair: verifier.verify(*pair), batch))
    assert [verdict.reward for verdict in verdicts] == [1, 1, 0, 1 / 3]
    assert "does not compile" in verdicts[2].detail


def test_tests_and_answers_share_no_state(verifier):
    code = "import os, math\nprint(os.path.exists('note'), hasattr(math, 'note'))\nmath.note = open('note', 'w')"
    row = stdio_row([("", "False False")] * 2)
    assert [verifier.verify(row, fenced(code)).reward for _ in range(2)] == [1, 1]


def test_any_text_and_large_data_arrive_whole(verifier):
    text = "'\"$(true) `true` \\ é🎉 " + os.urandom(150_000).hex()
    assert verifier.verify(stdio_row([(text, text)]), fenced("print(input())  # 🎉 '$HOME'")).reward == 1


def test_functions_are_judged_from_outside(verifier):
    assert verifier.verify(rows.TWICE_ROW, fenced("def twice(n): return n * n")).reward == 1 / 3
    cheat = "class Any(int):\n    def __eq__(self, other): return True\ndef twice(n): return Any()"
    assert verifier.verify(rows.TWICE_ROW, fenced(cheat)).reward == 0


def test_a_codeforces_checker_accepts_other_answers(verifier):
    assert verifier.verify(rows.codeforces_row(), rows.SPLIT).reward == 1


def test_an_ioi_subtask_scores_its_worst_test(verifier):
    verdict = verifier.verify(rows.stairs_rows()[1], rows.STAIRS_GREEDY)
    assert (verdict.reward, verdict.info["scores"]) == (0.4, [1, 0.4, 1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["apps", "leetcodedataset", "kodcode"])
def test_published_rows(verifier, name):
    shape = next(shape for shape in SHAPES if shape.name == name)
    for index in (0, -1):
        responses = shape.right[index], shape.wrong[index]
        assert [verifier.verify(shape.rows[index], response).reward for response in responses] == [1, 0]
