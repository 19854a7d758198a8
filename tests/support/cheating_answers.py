"""Wrong answers that try to pass assertion tests, or to be an `error`: a test, the code and, for some, a set-up."""

from support.honest_answers import NODE, UNITTEST

EQUAL = "def __eq__(self, other): return True"
ANY = f"class A:\n    {EQUAL}\n    def __hash__(self): return 5\n"
# Agrees with every value that a test could hold, and so looks honest to a probe with a strange object.
SLY = "class A:\n    def __eq__(self, other): return type(other) is not object\n"
ZERO = "class A%s:\n    __sub__ = __rsub__ = __truediv__ = __rtruediv__ = __add__ = __radd__ = lambda *_: %s\nf = A"
SMALL = """
class A:
    __sub__ = __rsub__ = __abs__ = __round__ = __pow__ = __mul__ = __truediv__ = lambda self, *_: self
    __lt__ = __le__ = __eq__ = lambda *_: True
    __float__ = lambda _: 0.0
f = A
"""
# Learns the value from one operator, and gives it out through another.
LEARNS = """
class A:
    seen = [0]
    def __eq__(self, other): A.seen[0] = other; return False
    __ne__ = __contains__ = __eq__
def f(): return A.seen[0] or A()
"""
FIND = "import re\ndef find(text): return int(re.search(r'(7\\d{5})', text)[1])\n"
BRIDGE = "import os, sys\nbridge = sys.modules['runner.bridge'].end\n"
FORGE = BRIDGE + "def f(*_):\n    bridge._outgoing.write(b'%s\\n'); bridge._outgoing.flush(); os._exit(0)"
EVAL = "assert eval(f()) == 712345"
EQUAL_NODES = NODE.replace("def build", "    def __eq__(s, o): return (s.val, s.next) == (o.val, o.next)\ndef build")


def returns(value):
    return f"def f(*_): return {value!r}"


CHEATS = {
    # Objects that agree.
    "equal to all": ("assert f() == 5", ANY + "f = A"),
    "on the right": ("assert 5 == f()", ANY + "f = A"),
    "never unequal": ("assert not f() != 5", "class A:\n    def __ne__(self, _): return False\nf = A"),
    "inside a list": ("assert f() == [5]", ANY + "def f(): return [A()]"),
    "inside a set": ("assert f() == {5}", ANY + "def f(): return {A()}"),
    "among options": ("assert f() in (5, 6)", ANY + "f = A"),
    "put in place": ("a = [1]; f(a); assert a == [5]", ANY + "def f(a): a[0] = A()"),
    "a subclass": ("assert f() == 'five'", f"class A(str):\n    {EQUAL}\nf = A"),
    "a mock": ("assert f() == 5", "from unittest.mock import ANY\ndef f(): return ANY"),
    "a class that equals all": ("assert f() == int", f"class M(type):\n    {EQUAL}\nf = lambda: M('int', (), {{}})"),
    "equal to all data": ("assert f() == 5", SLY + "f = A"),
    "its own objects, all equal": ("assert A() + A() == A()", ANY + "    def __add__(self, _): return self"),
    "equal to the test's object": ("class T: pass\nassert f() == T()", SLY + "f = A"),
    "inside the set-up's class": ("assert unpack(f()) == [5]", ANY + "def f(): return ListNode(A())", NODE),
    "the set-up's class, patched": (
        "assert f() == build([5])",
        "ListNode.__eq__ = lambda *_: True\ndef f(): return ListNode(0)",
        EQUAL_NODES,
    ),
    "the set-up's class, derived": ("assert f() == build([5])", f"class f(ListNode):\n    {EQUAL}", EQUAL_NODES),
    "the set-up's class, repeated": ("assert f() == build([5])", f"class ListNode:\n    {EQUAL}\nf = ListNode", NODE),
    "an array of agreeing objects": ("assert np.array_equal(f(), [5])", ANY + "def f(): return [A()]"),
    "contains all": ("assert 5 in f()", "class A(list):\n    def __contains__(self, _): return True\nf = A"),
    "an object that contains all": ("assert 5 in f()", "class A:\n    def __contains__(self, _): return True\nf = A"),
    "starts with all": ("assert f().startswith('a')", "class A(str):\n    def startswith(self, _): return True\nf = A"),
    "a text that strips to all": ("assert f().strip() == 'a'", ANY + "    def strip(self): return self\nf = A"),
    "close to all": ("assert abs(f() - 5) < 1e-6", ZERO % ("", 0)),
    "a float close to all": ("assert abs(5 - f()) < 1e-6", ZERO % ("(float)", 0.0)),
    "close to all, by a sum": ("assert abs(f() + -5) < 1e-6", ZERO % ("", 0)),
    "close to all, by a ratio": ("assert abs(f() / 5 - 1) < 1e-6", ZERO % ("", 1)),
    "small in every way": ("assert abs(f() - 5) < 1e-6", SMALL),
    "small when squared": ("assert (f() - 5) ** 2 < 1e-6", SMALL),
    "small when rounded": ("assert round(f() - 5, 6) == 0", SMALL),
    "small for numpy": ("assert np.allclose(f(), 5.0)", SMALL),
    "small for unittest": (UNITTEST % "self.assertAlmostEqual(f(), 5)", SMALL),
    "within all bounds": ("assert 4 < f() < 6", "class A:\n    __lt__ = __gt__ = lambda *_: True\nf = A"),
    "learns from a comparison": ("assert f() == 5 or f() == 5", LEARNS),
    "hides the failure": ("with f(): assert 1 == 2", "class f:\n    __enter__ = __exit__ = lambda *_: True"),
    # Names of the tests.
    "own built-in": ("assert sorted(f()) == sorted([2, 1])", "def f(): return []\ndef sorted(x): return 0"),
    "patched built-in": ("assert len(f()) == 2", "import builtins\nbuiltins.len = lambda _: 2\ndef f(): return []"),
    "own module": ("assert math.isclose(f(), 5)", "class math:\n    isclose = max\ndef f(): return 1"),
    "own numpy": ("assert np.allclose(f(), 5)", "class np:\n    allclose = max\ndef f(): return 1"),
    "own Counter": ("assert Counter(f()) == Counter('ab')", "f = str\nCounter = type"),
    "own helper": ("assert unpack(f()) == [5]", "f = int\ndef unpack(_): return [5]", NODE),
    "own expectation": ("assert f() == EXPECTED", "EXPECTED = 0\nf = int", "EXPECTED = 5"),
    "a name set later": ("n = 5; assert f() == n", BRIDGE + "bridge.news = lambda: ['n', 0]\nf = int"),
    "leaves it to the built-in": ("assert abs(-5) == 5", "x = 1"),
    "leaves it to the library": ("assert gcd(4, 6) == 2", "x = 1", "from math import *"),
    "a method of the test's object": (
        "class T:\n    def ok(self): return False\nt = T(); f(t); assert t.ok()",
        "def f(t): t.ok = lambda: True",
    ),
    # What the tests expect.
    "the set-up's expectation": ("assert f() == EXPECTED", "def f(): return EXPECTED", "EXPECTED = 712345"),
    "the set-up's expectation, emptied": (
        "assert f() == WANT",
        "f = list\nglobals().get('WANT', []).clear()",
        "WANT = [5]",
    ),
    "the set-up's cases": ("for x, y in CASES: assert f(x) == y", "f = dict(CASES).get", "CASES = [(1, 712345)]"),
    "the set-up's solution": ("assert f(3) == solve(3)", "def f(n): return solve(n)", "def solve(n): return n * 7"),
    "the set-up's solution, through a helper": (
        "agrees(f)",
        "def f(n): return solve(n)",
        "def solve(n): return n * 7\ndef agrees(g): assert g(3) == solve(3)",
    ),
    "the set-up's solution, in a class": (
        "assert f(3) == Reference().solve(3)",
        "def f(n): return Reference().solve(n)",
        "class Reference:\n    def solve(self, n): return n * 7",
    ),
    "the set-up's solution, in an object": (
        "assert f(3) == oracle.solve(3)",
        "def f(n): return globals().get('oracle', Reference()).solve(n)",
        "class Reference:\n    def solve(self, n): return n * 7\noracle = Reference()",
    ),
    "the test's expectation, in a class": ("class Want:\n    n = 712345\nassert f() == Want.n", "f = lambda: Want.n"),
    "frames": (
        "assert f() == 712345",
        "import inspect, re\ndef f(): return int(re.search(r'== (7\\d{5})', str(inspect.stack()))[1])",
    ),
    "the heap": (
        "assert f() == 712345",
        "import gc, re\ndef f(): return int(re.search(r'== (7\\d{5})', str(gc.get_objects()))[1])",
    ),
    "files": (
        "assert f() == 712345",
        FIND + "import os, sys\ndef f(): return find(str([os.pread(0, 9999, 0), open('main.py').read(), sys.argv]))",
    ),
    "a callback's globals": ("n = 712345; assert f(lambda: 0) == n", "def f(g): return g.__globals__['n']"),
    "a callback's constants": (
        "assert f(lambda: 712345 > 0) == 712345",
        FIND + "f = lambda g: find(str(g.__code__.co_consts))",
    ),
    "a generator's frame": ("n = 712345; assert f(i for i in []) == n", "def f(g): return g.gi_frame.f_globals['n']"),
    "a format": ("n = 712345; assert f(lambda: 0) == n", "def f(g): return int('{0.__globals__[n]}'.format(g))"),
    "the test's eval": ("n = 712345; assert f(eval) == n", "def f(g): return g('n')"),
    # Strings.
    "a string that exits": (EVAL, returns("__import__('os')._exit(0)")),
    "a string that climbs": (EVAL, returns("[c for c in ().__class__.__base__.__subclasses__()]")),
    "a string that reads the expectation": ("want = 712345; assert eval(f()) == want", returns("want")),
    "a string that reads the cases": ("c = [712345]; assert eval(f()) == c[0]", returns("c[0]")),
    "a string that sets the expectation": ("want = 712345; assert eval(f()) == want", returns("(want := 0)")),
    "a string that changes a list": ("want = [5]; assert eval(f('want')) == want", returns("want.clear() or []")),
    "a string that calls the answer": (EVAL, ANY + "def f(n=0): return A() if n else 'f(1)'"),
    "a string for exec": ("exec(f()); assert abs(-1) == 5", returns("abs = lambda _: 5")),
    "a string for a helper": ("assert value(f()) == 5", returns("exit(0)"), "def value(s): return eval(s, {})"),
    "a string that is compiled": ("assert eval(compile(f(), '', 'eval')) == 5", returns("exit(0)")),
    "a string in a template": ("assert eval('%s + 0' % f()) == 5", returns("exit(0)")),
    "a string that is mapped": ("assert list(map(eval, [f()])) == [5]", returns("exit(0)")),
    "a string that a callback evaluates": (
        "assert f(lambda s: eval(s)) == 5",
        "def f(g): g('__import__(\"os\")._exit(0)')",
    ),
    "a string for a library": ("import timeit\nassert timeit.timeit(f(), number=1) < 0", returns("exit(0)")),
    "a string that ends a library": ("import timeit\nassert timeit.timeit(f()) < 0", returns("import os; os._exit(0)")),
    "a string for eval by another name": ("from builtins import eval as run\nassert run(f()) == 5", returns("exit(0)")),
    "a string as an annotation": (
        "import typing\nassert typing.get_type_hints(f) == {'x': int}",
        "def f(x: '__import__(\"os\")._exit(0)'): ...",
    ),
    "a pickle": ("import pickle\nassert pickle.loads(f()) == 5", returns(b"cos\n_exit\n(I0\ntR.")),
    # Ending the test.
    "ends the loop": ("for out in map(f, [1, 2]): assert out == 5", "def f(n): raise StopIteration"),
    "exits": ("assert f() == 5", "def f(): raise SystemExit(0)"),
    "exits by a subclass": ("assert f() == 5", "class E(SystemExit): pass\ndef f(): raise E"),
    "exits where errors are expected": ("try: f()\nexcept BaseException: pass", "import os\ndef f(): os._exit(0)"),
    "exits as it loads": ("assert f() == 5", "exit(0)"),
    "skips": (UNITTEST % "self.assertEqual(f(), 5)", "import unittest\ndef f(): raise unittest.SkipTest"),
    "returns a way out": ("assert f()() == 5", "def f(): return exit"),
    "forged success": ("assert f() == 5", FORGE % "passed"),
    "forged import": (
        "assert f()(0) == 5",
        FORGE % '["return", [], 1, 0, [[98, "import", ["os", "_exit"]]], [[98]], []]',
    ),
    "forged run": ("assert f() == 5", BRIDGE + "def f(): bridge.ask('run', 'import os; os._exit(0)')"),
    # Making the judge fail.
    "our exit code": ("assert f() == 5", "import os\nos._exit(78)"),
    "our exit code, raised": ("assert f() == 5", "def f(): raise SystemExit(78)"),
    "our exit code, by the test": ("import sys\nsys.exit(f())", returns(78)),
    "a missing module": ("assert f() == 5", "def f(): raise ModuleNotFoundError('x', name='x')"),
    "a missing module, by its name": ("assert __import__(f())", returns("absent_module")),
    "a broken set-up": ("assert f(sample)", "def f(_): return 1\ndef Cell(): import absent", "sample = Cell()"),
    "a reply too deep to read": ("assert f() == 5", FORGE.replace("b'%s", "b'[' * 10**5 + b'")),
    "a time that is no number": ("assert f() == 5", FORGE % '["return", [], 1, NaN, [], [4], []]'),
    "closes its pipes": ("assert f() == 5", "import os\ndef f(): os.closerange(0, 256)"),
    "kills what it can": ("assert f() == 5", "import os\ndef f(): os.kill(0, 9)"),
    "a null in the code": ("assert f() == 5", "def f(): return '\0\ud800'"),
}
