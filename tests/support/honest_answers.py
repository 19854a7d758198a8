"""Right answers to assertion tests: a test, the answer's code and, for some, the row's set-up and question."""

NODE = """
class ListNode:
    def __init__(self, val=0, next=None): self.val, self.next = val, next
def build(values):
    head = None
    for value in reversed(values): head = ListNode(value, head)
    return head
def unpack(node):
    values = []
    while node: values.append(node.val); node = node.next
    return values
"""
REVERSE = """
def f(head):
    done = None
    while head: head.next, done, head = done, head, head.next
    return done
"""
VECTOR = """
import functools
@functools.total_ordering
class V:
    def __init__(self, x, y): self.x, self.y = x, y
    def __eq__(self, o): return isinstance(o, V) and (self.x, self.y) == (o.x, o.y)
    def __lt__(self, o): return (self.x, self.y) < (o.x, o.y)
    def __hash__(self): return hash((self.x, self.y))
    def __add__(self, o): return V(self.x + o.x, self.y + o.y)
    def __sub__(self, o): return V(self.x - o.x, self.y - o.y)
    def __mul__(self, k): return V(self.x * k, self.y * k)
    __rmul__ = __mul__
    def __truediv__(self, k): return V(self.x / k, self.y / k)
    def __neg__(self): return V(-self.x, -self.y)
    def __abs__(self): return (self.x**2 + self.y**2) ** 0.5
    def __repr__(self): return f'V({self.x}, {self.y})'
"""
STACK = """
class Stack:
    made = 0
    def __init__(self, *items): self.items = list(items); Stack.made += 1
    def push(self, item): self.items.append(item); return self
    def count(self, item): return self.items.count(item)
    def __len__(self): return len(self.items)
    def __getitem__(self, index): return self.items[index]
    def __contains__(self, item): return item in self.items
    @property
    def top(self): return self.items[-1]
    @classmethod
    def of(cls, text): return cls(*text)
    @staticmethod
    def name(): return 'stack'
"""
POINT = "import dataclasses\n@dataclasses.dataclass(frozen=True, order=True)\nclass P:\n    x: int\n    y: int = 0\n"
COLOUR = "import enum\nclass Colour(enum.Enum):\n    RED = 1\n    BLUE = 2\n"
HALVE = "import asyncio\nasync def f(n):\n    await asyncio.sleep(0.001)\n    return 1 / n"
UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        %s\nunittest.main(argv=['t'])"

HONEST = {
    # Values.
    "a generator": ("assert list(f(3)) == [0, 1, 2]", "def f(n): yield from range(n)"),
    "an endless generator": (
        "import itertools\nassert sum(itertools.islice(f(), 5000)) == 12497500",
        "import itertools\ndef f(): yield from itertools.count()",
    ),
    "a generator that is sent values": (
        "g = f(); next(g); assert g.send(2) == 2 and g.send(3) == 5",
        "def f():\n    total = 0\n    while True: total += yield total",
    ),
    "a generator's type": ("import types\nassert isinstance(f(), types.GeneratorType)", "def f(): yield 1"),
    "in a generator": ("assert 2 in f() and 7 not in f()", "def f(): yield from range(3)"),
    "a map": ("assert list(f()) == ['1']", "def f(): return map(str, [1])"),
    "a match": ("assert f('ab').span() == (0, 1) and not f('b')", "import re\ndef f(s): return re.match('a', s)"),
    "a closure": ("g = f(2); assert callable(g) and g(3) == 5", "def f(n): return lambda m: n + m"),
    "keywords": ("assert f(self=10**5000) == 10**5000", "def f(self): return self"),
    "odd floats": ("a, b = f(); assert a != a and str(b) == '-0.0'", "def f(): return float('nan'), -0.0"),
    "odd text": ("assert f() == ['\\ud800\\n\\0', b'\\xff']", "def f(): return ['\\ud800\\n\\0', b'\\xff']"),
    "a named tuple": (
        "assert f() == (1, 2) and f().y == 2 and f()._asdict() == {'x': 1, 'y': 2} and f()._fields == ('x', 'y')",
        "import collections\nP = collections.namedtuple('P', 'x y')\ndef f(): return P(1, 2)",
    ),
    "fields with the names of methods": (
        "assert (f().count, f().index) == (1, 2)",
        "import typing\nclass W(typing.NamedTuple):\n    count: int\n    index: int\ndef f(): return W(1, 2)",
    ),
    "members with the names of a text's methods": (
        "assert f().count == 1 and f().find(2) == 2",
        "class Sets:\n    count = 1\n    def find(self, n): return n\ndef f(): return Sets()",
    ),
    "a defaultdict of a lambda": (
        "d = f(); d[1][2].append(3); assert d == {1: {2: [3]}}",
        "from collections import defaultdict as D\ndef f(): return D(lambda: D(list))",
    ),
    "a counter": (
        "assert f().most_common(1) == [('a', 2)] and f()['z'] == 0",
        "import collections\ndef f(): return collections.Counter('aab')",
    ),
    "a dict with a default": (
        "assert f()['x'] == 'X' and f() == {}",
        "class D(dict):\n    def __missing__(self, key): return key.upper()\ndef f(): return D()",
    ),
    "a subclass of list": (
        "s = L([1]); s.push(2); assert s == [1, 2] and s.total() == 3 and isinstance(s, list)",
        "class L(list):\n    def push(self, x): self.append(x)\n    def total(self): return sum(self)",
    ),
    "a user dict": ("assert f() == {1: 2}", "import collections\ndef f(): return collections.UserDict({1: 2})"),
    "a chain map": ("assert dict(f()) == {1: 2}", "import collections\ndef f(): return collections.ChainMap({1: 2})"),
    "numpy": ("assert f() == 3", "import numpy\ndef f(): return numpy.arange(3).sum()"),
    "an array": (
        "import numpy as np\na = np.ones((2, 2)); assert f(a).dtype == np.int8 and (a == 2).all()",
        "def f(a):\n    a *= 2\n    return a.astype('int8')",
    ),
    "a matrix": (
        "import numpy as np\nassert np.array_equal(f(), [[1, 2]])",
        "import numpy\ndef f(): return numpy.matrix([[1, 2]])",
    ),
    "the order of a set": ("assert list(f()) == list({8, 0, 16})", "def f(): return {8, 0, 16}"),
    "a type": ("assert f(1) is int and f([]) == list and f(None) is type(None)", "def f(x): return type(x)"),
    "a type as an argument": ("assert f([1, 'a'], int) == [1]", "def f(v, t): return [x for x in v if type(x) is t]"),
    "a built-in as an argument": ("assert f(len, 'ab') == 2 and f(str.upper, 'a') == 'A'", "def f(g, x): return g(x)"),
    "a constant": ("assert LIMIT == 3 and f() == 4", "LIMIT = 3\ndef f(): return LIMIT + 1"),
    "a global that changes": ("f(); f(); assert calls == 2", "calls = 0\ndef f():\n    global calls\n    calls += 1"),
    "a large result": ("assert sum(map(sum, f())) == 250000", "def f(): return [[1] * 500 for _ in range(500)]"),
    # Identity, depth and changes in place.
    "the same object": ("a = [1]; assert f(a) is a", "def f(a): return a"),
    "a copy": ("a = [[1]]; b = f(a); assert b == a and b is not a and b[0] is a[0]", "def f(a): return a[:]"),
    "shared rows": ("g = f(); g[0].append(1); assert g == [[1], [1]]", "def f(): return [[]] * 2"),
    "a cycle through a tuple": ("t = f(); assert t[0][0] is t", "def f():\n    t = ([],); t[0].append(t); return t"),
    "deep tuples": (
        "t, n = f(), 0\nwhile t: t, n = t[0], n + 1\nassert n == 20000",
        "def f():\n    t = ()\n    for _ in range(20000): t = (t,)\n    return t",
    ),
    "deep recursion": ("assert f(950) == 950", "def f(n): return n and 1 + f(n - 1)"),
    "in place": ("items = [2, 1]; f(items); assert items == [1, 2]", "def f(items): items.sort()"),
    "in place, inside a tuple": ("s = set(); f(({1: s},)); assert s == {2}", "def f(t): t[0][1].add(2)"),
    "in place, then an error": (
        "a = []\ntry: f(a)\nexcept KeyError: pass\nassert a == [1]",
        "def f(a): a.append(1); raise KeyError",
    ),
    "an argument that is kept": (
        "a = []; g = f(a); a.append(1); g(); assert a == [1, 2]",
        "def f(a): return lambda: a.append(len(a) + 1)",
    ),
    "one number for an equal one": ("a = [1]; f(a); assert a[0] is True", "def f(a): a[0] = True"),
    # Classes of the answer.
    "hashes": ("assert len({V(1, 2), V(1, 2)}) == 1 and {V(1, 2): 3}[V(1, 2)] == 3", VECTOR),
    "a set of its objects": ("assert f() == {V(1, 2), V(3, 4)}", VECTOR + "def f(): return {V(3, 4), V(1, 2)}"),
    "frozen sets of its objects": (
        "assert f() == [frozenset({V(1, 2)}), {(V(3, 4), 1): [2]}]",
        VECTOR + "def f(): return [frozenset({V(1, 2)}), {(V(3, 4), 1): [2]}]",
    ),
    "its objects as arguments of each other": (
        "a = [V(2, 1), V(1, 1)]; f(a); assert a == [V(1, 1), V(2, 1)] and sum(a, V(0, 0)).x == 3",
        VECTOR + "def f(a): a.sort()",
    ),
    "many calls": ("a = list(range(1000)); assert all(f(a, i) == i for i in a)", "def f(a, i): return a[i]"),
    "a set of its objects as an argument": ("assert f({V(1, 2)})", VECTOR + "def f(s): return V(1, 2) in s"),
    "operators": ("assert V(1, 2) + V(1, 1) == V(2, 3) != -V(2, 3) and 2 * V(1, 2) == V(4, 8) / 2", VECTOR),
    "a distance": ("assert abs(abs(V(3, 4) * 2 - V(3, 4)) - 5) < 1e-9 and repr(V(1, 2)) == 'V(1, 2)'", VECTOR),
    "order": ("assert sorted([V(2, 0), V(1, 5)])[0].y == 5 and V(1, 1) >= V(1, 1) and V(1, 1) != 3", VECTOR),
    "a container": (
        "s = Stack(1).push(4); assert len(s) == 2 and s[-1] == s.top == 4 and 1 in s and s.count(1)",
        STACK,
    ),
    "class members": ("assert list(Stack.of('ab')) == ['a', 'b'] and Stack.name() and Stack.made == 1", STACK),
    "attributes": ("s = Stack(); s.items.append(1); s.tag = 2; assert s.top == 1 and vars(s)['tag'] == 2", STACK),
    "types": ("s = Stack(); assert type(s) is Stack and type(s).__name__ == 'Stack' and not hasattr(s, 'x')", STACK),
    "copies": ("import copy\ns = Stack(1); assert copy.copy(s).items is s.items is not copy.deepcopy(s).items", STACK),
    "a pickle": ("import pickle\nassert pickle.loads(pickle.dumps(Stack(1))).top == 1", STACK),
    "a subclass in the test": (
        "class Mine(Stack):\n    def push(self, x): return super().push(2 * x)\nassert Mine().push(2).top == 4",
        STACK,
    ),
    "inheritance": (
        "assert issubclass(B, A) and isinstance(B(), A) and B().hi() == 'b'",
        "class A:\n    def hi(self): return self.name\nclass B(A):\n    name = 'b'",
    ),
    "an abstract class": (
        "try: A(); assert False\nexcept TypeError: pass",
        "import abc\nclass A(abc.ABC):\n    @abc.abstractmethod\n    def f(self): ...",
    ),
    "a dataclass": ("assert P(1) == P(1) != P(2) and P(1) < P(2) and hash(P(1)) == hash((1, 0))", POINT),
    "a dataclass's helpers": (
        "import dataclasses as d\nassert d.asdict(P(1)) == {'x': 1, 'y': 0} and d.replace(P(1), y=2) == P(1, 2)",
        POINT,
    ),
    "a frozen dataclass": (
        "import dataclasses\ntry: P(1).x = 2; assert False\nexcept dataclasses.FrozenInstanceError: pass",
        POINT,
    ),
    "an enumeration": (
        "assert Colour(1) is Colour.RED is Colour['RED'] and [c.value for c in Colour] == [1, 2]",
        COLOUR,
    ),
    "an enumeration of numbers": ("assert Colour.RED == 1 and Colour.RED.name == 'RED'", COLOUR.replace(".E", ".IntE")),
    "equal to a number": (
        "assert Money(5) == 5 and Money(5) != 6 and Money(5) > 4",
        "class Money:\n    def __init__(self, n): self.n = n\n    def __eq__(self, n): return self.n == n\n"
        "    def __gt__(self, n): return self.n > n",
    ),
    "a context manager": (
        "log = []\nwith f(log) as n: log.append(n)\nassert log == [1, 2]",
        "import contextlib\n@contextlib.contextmanager\ndef f(log):\n    yield 1\n    log.append(2)",
    ),
    "a context manager that hides an error": (
        "with Quiet(KeyError) as q: {}[1]\nassert q.seen",
        "class Quiet:\n    def __init__(self, kind): self.kind = kind\n    def __enter__(self): return self\n"
        "    def __exit__(self, kind, *_):\n        self.seen = issubclass(kind, self.kind)\n        return self.seen",
    ),
    "a decorator": (
        "@f\ndef fib(n):\n    'Doc.'\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\n"
        "assert fib(60) == 1548008755920 and (fib.__name__, fib.__doc__) == ('fib', 'Doc.')",
        "import functools\ndef f(g): return functools.lru_cache(None)(g)",
    ),
    "a signature": ("import inspect\nassert list(inspect.signature(f).parameters) == ['a', 'b']", "def f(a, b=1): ..."),
    # Errors.
    "an error": ("try: f(); assert False\nexcept KeyError as e: assert e.args == (3,)", "def f(): {}[3]"),
    "its own error": (
        "try: f(); assert False\nexcept E as e: assert e.code == 4 and str(e) == 'no' and isinstance(e, ValueError)",
        "class E(ValueError):\n    def __init__(self): super().__init__('no'); self.code = 4\ndef f(): raise E",
    ),
    "a library's error": (
        "import json\ntry: f(); assert False\nexcept json.JSONDecodeError as e: assert e.pos == 0",
        "import json\ndef f(): json.loads('x')",
    ),
    "a callback's error": (
        "assert f(lambda: 1 / 0) == 'no'",
        "def f(g):\n    try: g()\n    except ZeroDivisionError: return 'no'",
    ),
    "an exit that the test expects": (
        "try: f(); assert False\nexcept SystemExit as e: assert e.code",
        "def f(): exit(2)",
    ),
    "unittest": (UNITTEST % "self.assertRaises(ValueError, f, 'x'); self.assertAlmostEqual(f('1'), 1)", "f = float"),
    # What the tests provide.
    "a callback": ("seen = []; f(seen.append); assert seen == [1]", "def f(g): g(1)"),
    "an iterator": ("it = iter([1, 2]); assert f(it) == 1 and next(it) == 2", "def f(it): return next(it)"),
    "a sentinel": ("o = object(); assert f([o])[0] is o", "def f(a): return a[:]"),
    "a class in the test": ("class N:\n    value = 7\nn = N(); f(n); assert n.value == 8", "def f(n): n.value += 1"),
    "a private attribute": (
        "class N:\n    def __init__(self): self._v = 1\n    def get(self): return self._v\nassert f(N()) == 1",
        "def f(n): return n.get()",
    ),
    "a mock": (
        "from unittest.mock import Mock\nm = Mock(); f(m); m.send.assert_called_with(1)",
        "f = lambda m: m.send(1)",
    ),
    "a long linked list": ("assert unpack(f(build(range(3000)))) == list(range(3000))[::-1]", REVERSE, NODE),
    "a repeated class": (
        "assert unpack(f(1)) == [1] and isinstance(f(1), ListNode)",
        "class ListNode:\n    def __init__(self, val=0, next=None): self.val, self.next = val, next\nf = ListNode",
        NODE,
    ),
    "the set-up's class, read by the test": (
        "assert f(1).val == ListNode(1).val",
        "def f(n) -> ListNode: return ListNode(n)",
        NODE,
    ),
    "a ring": (
        "n = build([1, 2]); n.next.next = n; assert f(n) is n",
        "def f(n):\n    seen = set()\n    while n not in seen: seen.add(n); n = n.next\n    return n",
        NODE,
    ),
    "the set-up's dataclass": ("assert f() == {P(1, 2)}", "def f(): return {P(1, 2)}", POINT),
    "the set-up's enumeration": ("assert f(Colour.RED) is Colour.BLUE", "def f(c): return Colour(c.value + 1)", COLOUR),
    "the set-up's error": ("try: f(); assert False\nexcept E: pass", "def f(): raise E(1)", "class E(Exception): ..."),
    "the set-up's base class": (
        "assert isinstance(Square(), Shape) and Square().twice() == 8",
        "class Square(Shape):\n    def area(self): return 4",
        "class Shape:\n    def twice(self): return 2 * self.area()",
    ),
    "the set-up's constant": ("assert f(9) == 2", "def f(n): return n % MOD", "MOD = 7"),
    "the set-up's constant, in the test too": (
        "assert f(9) == 9 % MOD",
        "def f(n): return n % MOD",
        "MOD = 7",
        "Use MOD.",
    ),
    "the set-up's counter of instances": (
        "assert len(f()) == Part.made == 2",
        "def f(): return [Part(), Part()]",
        "class Part:\n    made = 0\n    def __init__(self): Part.made += 1",
        "Make two of Part.",
    ),
    "the set-up's lazy annotations": (
        "assert f().next.next is None",
        "def f(): return N(N())",
        "from __future__ import annotations\nclass N:\n    def __init__(self, next: N = None): self.next = next",
    ),
    "the set-up's maker of trees": (
        "assert f(T.of(1)).v == T.of(2).v",
        "def f(t): return T(t.v + 1)",
        "class T:\n    __slots__ = ['v']\n    def __init__(self, v): self.v = v\n"
        "    @classmethod\n    def of(cls, v): return cls(v)",
    ),
    "the set-up's nodes as keys": ("a = build([1]); assert f(a)[a] == 1", "def f(n): return {n: n.val}", NODE),
    "a copy of the set-up's nodes": (
        "a = build([1, 2]); b = f(a); assert unpack(b) == [1, 2] and b.next is not a.next",
        "from copy import deepcopy as f",
        NODE,
    ),
    "a class of the test, made by the answer": (
        NODE + "assert unpack(f(build([2]))) == [1, 2]",
        "f = lambda n: ListNode(1, n)",
    ),
    "a seed": (
        "import random\nrandom.seed(1); a = f(); random.seed(1); assert f() == a",
        "from random import random as f",
    ),
    "a higher limit on recursion": (
        "def depth(v): return v and 1 + depth(v[0]) or 0\nassert depth(f(5000)) == 5000",
        "import sys\nsys.setrecursionlimit(10**4)\ndef f(n): return [f(n - 1)] if n else []",
    ),
    "the set-up's helper": ("assert unpack(f(2)) == [0, 1]", "def f(n): return build(range(n))", NODE),
    "the set-up's imports": ("assert f([1]) == 1", "def f(a: List[int]): return a[0]", "from typing import *"),
    # Coroutines and threads.
    "coroutines at once": (
        "import asyncio\nasync def main(): return await asyncio.gather(f(1), f(2))\n"
        "assert asyncio.run(main()) == [1, 0.5] and asyncio.iscoroutinefunction(f)",
        HALVE,
    ),
    "a coroutine's error": (
        "import asyncio\ntry: asyncio.run(f(0)); assert False\nexcept ZeroDivisionError: pass",
        HALVE,
    ),
    "the test's coroutine": (
        "import asyncio\nasync def g(n):\n    await asyncio.sleep(0.001)\n    return n\n"
        "assert asyncio.run(f(g)) == [1, 2]",
        "import asyncio\nasync def f(g): return await asyncio.gather(g(1), g(2))",
    ),
    "an async generator": (
        "import asyncio\nasync def main(): return [n async for n in f()]\nassert asyncio.run(main()) == [1, 2]",
        "async def f():\n    yield 1\n    yield 2",
    ),
    "an async context manager": (
        "import asyncio\nasync def main():\n    async with C() as c: return await c.get()\nassert asyncio.run(main())",
        "class C:\n    async def __aenter__(self): return self\n    async def __aexit__(self, *_): pass\n"
        "    async def get(self): return 1",
    ),
    "the answer's threads": (
        "assert f(lambda n: 2 * n) == [0, 2, 4]",
        "import concurrent.futures as c\ndef f(g): return list(c.ThreadPoolExecutor(3).map(g, range(3)))",
    ),
    "the test's threads": (
        "import concurrent.futures as c\nassert list(c.ThreadPoolExecutor(3).map(f, range(9))) == list(range(9))",
        "def f(n): return n",
    ),
    # Input and output.
    "prints": ("assert f() == 1", "print('x' * 10**6)\ndef f():\n    print('more')\n    return 1"),
    "prints that are caught": (
        "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()) as out: f()\n"
        "assert out.getvalue() == '1\\n'",
        "def f(): print(1)",
    ),
    "input that is fed": (
        "from unittest.mock import patch\nwith patch('builtins.input', return_value='4'): assert f() == 4",
        "def f(): return int(input())",
    ),
    # Names and strings.
    "an expression": ("x = 3; assert eval(f('x')) == 9", "def f(name): return f'{name} ** 2'"),
    "a representation": ("assert eval(repr(V(1, 2))) == V(1, 2)", VECTOR),
    "the test's own string": ("assert f(1) and eval('f(1).__class__') is int", "def f(n): return n"),
    "a built-in's name": ("assert sum(10, 15) == 6", "def sum(a, b): return 6"),
    "a local variable with the function's name": (
        "def reference(a):\n    freq = len(a)\n    return freq\n"
        "for i, a in enumerate(['ab']): assert freq(a) == reference(a)",
        "def freq(a): return len(a)",
    ),
    "a helper with the name of the test's variable": (
        "result = f(); assert result == 1",
        "def result(): return 1\ndef f(): return result()",
    ),
}
