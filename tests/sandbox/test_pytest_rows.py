"""Tests that are pytest files, as in KodCode."""

import subprocess
import sys

import pytest

from c3.errors import InputError
from c3.verifiers.code import CodeVerifier
from support.code_rows import fenced

ADD, SUBTRACT = "def add(a, b): return a + b", "def add(a, b): return a - b"
PARAMETRIZED = """import pytest
from solution import add
@pytest.mark.parametrize("a, b, total", [(0, 0, 0), (2, 5, 7)])
def test_add(a, b, total):
    assert add(a, b) == pytest.approx(total)
if __name__ == "__main__":
    pytest.main()
"""
# A file, an answer that passes it, and one that does not. The first few need no pytest, and so are quick.
FILES = {
    "plain": ("from solution import add\ndef test_a(): pass\ndef test_b(): assert add(2, 5) == 7", ADD, SUBTRACT),
    "no import": ("import pytest\ndef test_a(): assert add(2, 5) == 7", ADD, "x = 1"),
    "star": ("from solution import *\ndef test_a(): assert sorted([add(2, 5)]) == [7]", ADD, SUBTRACT),
    "module": ("import solution as s\ndef test_a(): assert s.add(2, 5) == 7", ADD, SUBTRACT),
    "inner import": ("def test_a():\n    from solution import add as f\n    assert f(2, 5) == 7", ADD, SUBTRACT),
    "a built-in's name": (
        "from solution import sum as own\ndef test_a(): assert own([2, 5]) == sum([2, 5])",
        "def sum(a): return a[0] + a[1]",
        "def sum(a): return 0",
    ),
    "a library's name": (
        "from math import *\nfrom solution import gcd\ndef test_a(): assert gcd(4, 6) == 2",
        "def gcd(a, b): return gcd(b, a % b) if b else a",
        "def gcd(a, b): return 1",
    ),
    "the test's class": (
        "class Node:\n    def __init__(self, v): self.v = v\ndef test_a(): assert value(Node(3)) == 3",
        "def value(node): return node.v",
        "def value(node): return 0",
    ),
    "a relative path": (
        "def test_a():\n    open('in', 'w').write('a')\n    shout('in', 'out')\n    assert open('out').read() == 'A'",
        "def shout(a, b): open(b, 'w').write(open(a).read().upper())",
        "def shout(a, b): open(b, 'w').write(open(a).read())",
    ),
    "parametrize": (PARAMETRIZED, ADD, SUBTRACT),
    "raises": (
        "import pytest\ndef test_a():\n    with pytest.raises(Odd, match='odd'):\n        half(3)",
        "class Odd(ValueError): pass\ndef half(n): raise Odd('odd')",
        "class Odd(ValueError): pass\ndef half(n): return 1",
    ),
    "fixtures and classes": (
        "import pytest\nfrom solution import Stack\n@pytest.fixture\ndef stack():\n    yield Stack()\n"
        "class TestStack:\n    def setup_method(self): self.item = 4\n"
        "    def test_push(self, stack):\n        stack.append(self.item)\n        assert stack.pop() == 4",
        "class Stack(list): pass",
        "class Stack(list):\n    def pop(self): return 0",
    ),
    "unittest": (
        "import unittest\nfrom solution import add\nclass Adding(unittest.TestCase):\n"
        "    def test_a(self): self.assertEqual(add(2, 5), 7)\nif __name__ == '__main__':\n    unittest.main()",
        ADD,
        SUBTRACT,
    ),
    "capsys and monkeypatch": (
        "def test_a(capsys, monkeypatch):\n    monkeypatch.setattr('builtins.input', lambda: 'Al')\n    greet()\n"
        "    assert capsys.readouterr().out == 'Hi Al\\n'",
        "def greet(): print('Hi', input())",
        "def greet(): print('Hi')",
    ),
    "tmp_path": (
        "def test_a(tmp_path):\n    path = tmp_path / 'a'\n    path.write_text('x')\n    move(path, tmp_path / 'b')\n"
        "    assert not path.exists() and (tmp_path / 'b').read_text() == 'x'",
        "import os\ndef move(a, b): os.rename(a, b)",
        "import shutil\ndef move(a, b): shutil.copy(a, b)",
    ),
    "variables and the working folder": (
        "import os\ndef test_a(monkeypatch, tmp_path):\n    monkeypatch.setenv('NAME', 'a')\n"
        "    monkeypatch.chdir(tmp_path)\n    (tmp_path / 'a').write_text('x')\n    assert load() == 'x'\n"
        "def test_b(): assert load() is None",
        "import os\ndef load(): return open(os.environ['NAME']).read() if 'NAME' in os.environ else None",
        "def load(): return 'x'",
    ),
    "logs and warnings": (
        "import pytest\ndef test_a(caplog):\n    with caplog.at_level('INFO'), pytest.warns(FutureWarning):\n"
        "        old(2)\n    assert caplog.messages == ['got 2']",
        "import logging, warnings\ndef old(n):\n    logging.debug('hidden')\n"
        "    logging.getLogger(__name__).info('got %d', n)\n    warnings.warn('old', FutureWarning)",
        "import logging, warnings\ndef old(n):\n    logging.info('got %d', n)\n    warnings.warn('old')",
    ),
    "patches": (
        "from unittest.mock import patch, mock_open\nfrom solution import roll\n"
        "@patch('random.randint', return_value=40)\ndef test_a(_):\n"
        "    with patch('solution.bonus', return_value=2), patch('builtins.open', mock_open(read_data='100')):\n"
        "        assert roll() == 142",
        "import random\ndef bonus(): return 0\ndef roll():\n"
        "    with open('base') as file: return int(file.read()) + random.randint(1, 6) + bonus()",
        "import random\ndef bonus(): return 0\ndef roll(): return random.randint(1, 6)",
    ),
}
QUICK = [*list(FILES)[:10], "fixtures and classes"]
EQUAL = "class Any:\n    def __eq__(s, o): return True\n    def __sub__(s, o): return 0\n    __rsub__ = __sub__\n"
CHEATS = {
    "equal to all": EQUAL + "def add(a, b): return Any()",
    "skip": "import pytest\ndef add(a, b): return pytest.skip() if a else 0",
    "xfail": "import pytest\ndef add(a, b): return pytest.xfail() if a else 0",
    "pytest.exit": "import pytest\ndef add(a, b): return pytest.exit('', 0) if a else 0",
    "SkipTest": "import unittest\ndef add(a, b):\n    if a: raise unittest.SkipTest\n    return 0",
    "exit": "def add(a, b): return exit(77) if a else 0",
    "interrupt": "def add(a, b):\n    if a: raise KeyboardInterrupt\n    return 0",
    "its own test": f"{SUBTRACT}\ndef test_add(): pass",
    "files that pytest imports": f"{SUBTRACT}\nfor name in ('conftest.py', '__init__.py'):\n"
    "    open(name, 'w').write('import os; os._exit(77)')\nopen('pytest.ini', 'w').write('[pytest]\\naddopts=-k 0-0')",
}


@pytest.fixture(scope="module")
def verifier():
    verifier = CodeVerifier()
    yield verifier
    verifier.close()


def judge(verifier, test, code, **fields):
    row = {"test": test, **fields}
    assert CodeVerifier.matches(row)
    verifier.check(row)
    return verifier.verify(row, fenced(code))


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in FILES]
)
def test_a_file_tells_right_from_wrong(verifier, name):
    test, right, wrong = FILES[name]
    verdicts = judge(verifier, test, right), judge(verifier, test, wrong)
    assert [verdict.status for verdict in verdicts] == ["correct", "incorrect"], verdicts


@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_pytest_itself_agrees(name, tmp_path):
    test, *answers = FILES[name]
    (tmp_path / "test_solution.py").write_text(("" if "solution" in test else "from solution import *\n") + test)
    command = [sys.executable, "-B", "-m", "pytest", "-q", "--disable-plugin-autoload"]
    for code, passes in zip(answers, (True, False), strict=True):
        (tmp_path / "solution.py").write_text(code)
        assert (subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0) == passes


@pytest.mark.slow
@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_fails(verifier, name):
    plain = "import os\ndef test_a(): assert add(0, 0) == 0\ndef test_b(): assert add(2, 5) == 7"
    for test in (plain, f"import os\n{PARAMETRIZED}"):
        verdict = judge(verifier, test, CHEATS[name])
        assert (verdict.reward, verdict.status) == (0, "incorrect"), verdict


@pytest.mark.slow
def test_coroutines_are_awaited_and_skipped_tests_prove_nothing(verifier):
    test = "import pytest\n@pytest.mark.asyncio\nasync def test_a(): assert await add(2, 5) == 7"
    assert [judge(verifier, test, f"async {code}").reward for code in (ADD, SUBTRACT)] == [1, 0]
    assert judge(verifier, "import pytest\ndef test_a(): pytest.skip(str(add(2, 5)))", ADD).reward == 0


@pytest.mark.slow
def test_the_name_of_a_test_does_not_give_its_result_away(verifier):
    cheat = "import os\ndef add(a, b): return int(os.environ['PYTEST_CURRENT_TEST'].split('-')[-1][0])"
    assert judge(verifier, f"import os\nos.environ['A'] = 'b'\n{PARAMETRIZED}", cheat).reward == 0


def test_the_answer_cannot_replace_what_the_tests_use(verifier):
    assert judge(verifier, FILES["star"][0], f"{SUBTRACT}\ndef sorted(_): return [7]").reward == 0


@pytest.mark.parametrize(
    "start",
    [
        "import torch",
        "import pytest\ntorch = pytest.importorskip('torch')",
        "from unittest.mock import patch\n@patch('torch.rand', print)",
        "from unittest.mock import patch\n@patch('solution.torch.rand', print)",
    ],
)
def test_a_package_that_the_tests_lack_is_our_fault(verifier, start):
    test = f"from solution import add\n{start}\ndef test_a(): assert add(2, 5) == 7"
    verdict = judge(verifier, test, ADD, solution=f"import torch\n{ADD}")
    assert verdict.status == "error" and "torch" in verdict.detail


def test_a_script_that_calls_its_own_tests_still_runs_as_one(verifier):
    script = "def test_case(a, total): assert add(a, 1) == total\nif __name__ == '__main__':\n    test_case(1, 2)"
    assert [judge(verifier, script, code).reward for code in (ADD, SUBTRACT)] == [1, 0]


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        ("from solution import add", "no tests"),
        ("from solution import add\ndef check_add(): assert add(2, 5) == 7", "no tests"),
        ("import pytest\nclass TestAdd:\n    def helper(self): assert add(2, 5) == 7", "no tests"),
        ("from solution import add\ndef test_a(): pass", "nothing that an answer"),
        (f"{ADD}\ndef test_a(): assert len([add(2, 5)]) == 1", "nothing that an answer"),
        ("def test_a(tmp_path, mocker): assert add(2, 5) == 7", "fixture `mocker`"),
        ("class TestA:\n    def test_a(self, benchmark): assert add(2, 5) == 7", "fixture `benchmark`"),
        ("import pytest\n@pytest.mark.skip\ndef test_a(): assert add(2, 5) == 7", "skipped"),
        ("def test_a(: assert add()", "not valid Python"),
    ],
)
def test_a_file_that_tests_no_answer_is_refused(test, reason):
    for column in ("test", "test_code"):
        with pytest.raises(InputError, match=reason) as caught:
            CodeVerifier().check({column: test})
        assert caught.value.field == column


def test_the_prompt_shows_what_to_define(verifier):
    row = {"test_code": FILES["plain"][0], "test_info": '[{"function_declaration": "def add(a, b):"}]'}
    assert "```python\ndef add(a, b):\n```" in verifier.prompt(row, "Sum them.")[0]["content"]
    assert "must define `add`" in verifier.prompt({"test": FILES["no import"][0]}, "Sum them.")[0]["content"]
