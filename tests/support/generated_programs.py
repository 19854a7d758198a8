"""Random programs in which a test and an answer take turns to build and change one graph of objects."""

import random
import textwrap

SETUP = """
import asyncio, collections, copy, datetime, decimal, fractions
class Node:
    def __init__(self, item): self.item = item
def picture(value, seen):
    name = type(value).__name__
    if name not in ('tuple', 'Pair'):
        if name not in ('list', 'deque', 'dict', 'defaultdict', 'OrderedDict', 'set', 'Node', 'Box'): return repr(value)
        if id(value) in seen: return seen[id(value)][0]
        seen[id(value)] = len(seen), value
    if name == 'set': return sorted(map(repr, value))
    parts = [value.item] if name in ('Node', 'Box') else value.items() if isinstance(value, dict) else value
    return [name, *(picture(part, seen) for part in parts)]
"""
_CLASSES = """
Pair = collections.namedtuple('Pair', 'first second')
class Box:
    def __init__(self, item): self.item = item
class Key:
    def __init__(self, n): self.n = n
    def __hash__(self): return hash(self.n)
    def __eq__(self, other): return isinstance(other, Key) and self.n == other.n
    def __repr__(self): return f'Key({self.n})'
def keep(given):
    global pool
    pool = given
"""
_KEYS = (
    *"0 1 True 1.0 -0.0 None 'é' b'a' 2**70 1j (1,(2,)) frozenset([1]) range(3) Key(1) Key(2) (Key(1),2)".split(),
    *"decimal.Decimal('1.10') fractions.Fraction(1,3) datetime.date(2020,1,2)".split(),
)
_SEQUENCE = ("{x}.append({a})", "{x}.reverse()", "{x}.insert(0, {a})", "{x} and {x}.pop()")
_MAPPING = ("{x}[{key}] = {a}", "{x}.pop({key}, 0)", "{x} and {x}.popitem()")
_CHANGES = {
    "[{a}, {b}]": _SEQUENCE,
    "collections.deque([{a}])": _SEQUENCE,
    "{{{key}: {a}}}": _MAPPING,
    "collections.OrderedDict(z={a}, y={b})": _MAPPING,
    "collections.defaultdict(list)": (*_MAPPING, "{x}[{key}]"),
    "{{{key}}}": ("{x}.add({key})", "{x}.discard({key})"),
    "bytearray(b'a')": ("{x}.append(7)",),
    "Node({a})": ("{x}.item = {a}",),
    "Box({a})": ("{x}.item = {a}",),
    "({a}, {b})": (),
    "Pair({a}, {b})": (),
}
# How the answer defines a step, and how the test has it taken.
_FORMS = (
    ("def {name}(pool):\n{body}", "{name}(pool)"),
    ("def {name}():\n{body}", "{name}()"),
    ("async def {name}(pool):\n{body}", "asyncio.run({name}(pool))"),
    ("def {name}(pool):\n{body}\n    yield", "list({name}(pool))"),
    ("def {name}(fetch):\n    pool = fetch()\n{body}", "{name}(lambda: pool)"),
    ("def {name}(pool):\n{body}\n    raise BufferError", "try: {name}(pool)\nexcept BufferError: pass"),
)


def generate(seed):
    """An answer and a test. About half of the answers leave out a statement, which may or may not show."""
    rng = random.Random(seed)
    makers, steps, test = [], [], ["pool = []", "keep(pool)"]
    for number in range(rng.randint(3, 8)):
        statements = [_statement(rng, makers) for _ in range(rng.randint(1, 5))]
        if number and rng.random() < 0.4:
            test += statements
        else:
            definition, call = rng.choice(_FORMS)
            body = textwrap.indent("\n".join(["pass", *statements]), "    ")
            steps.append(definition.format(name=f"step{number}", body=body))
            test.append(call.format(name=f"step{number}"))
    lines, test = "\n".join(steps).split("\n"), "\n".join(test)
    expected = _run(_CLASSES + "\n".join(lines), f"{test}\nresult = picture(pool, {{}})")["result"]
    if rng.random() < 0.5:
        del lines[rng.choice([index for index, line in enumerate(lines) if "pool" in line and line[0] == " "])]
    return _CLASSES + "\n".join(lines), f"{test}\nassert picture(pool, {{}}) == {expected!r}"


def passes_in_one_interpreter(code, test):
    try:
        _run(code, test)
    except (AssertionError, AttributeError, LookupError, NameError, TypeError):
        return False
    return True


def _run(code, test):
    scope = {}
    exec(f"{SETUP}\n{code}\n{test}", scope)
    return scope


def _statement(rng, makers):
    """`makers` has the expression that made each object of the pool."""

    def value():
        return f"pool[{rng.randrange(len(makers))}]" if makers and rng.random() < 0.6 else rng.choice(_KEYS)

    parts = {"a": value(), "b": value(), "key": rng.choice(_KEYS)}
    if makers and rng.random() < 0.6:
        index = rng.randrange(len(makers))
        if _CHANGES[makers[index]] and rng.random() < 0.8:
            return rng.choice(_CHANGES[makers[index]]).format(x=f"pool[{index}]", **parts)
        makers.append(makers[index])
        return f"pool.append(copy.copy(pool[{index}]))"
    makers.append(rng.choice(list(_CHANGES)))
    return f"pool.append({makers[-1].format(**parts)})"
