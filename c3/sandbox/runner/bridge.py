"""The two programs of a test: `serve` holds the answer, and `use` the test. Each reads an order from standard input."""

from __future__ import annotations

import importlib
import json
import os
import sys
from collections.abc import Sequence
from types import FunctionType, ModuleType, TracebackType
from typing import NamedTuple, NoReturn

from .evaluation import Evaluator, confine_pickles
from .exchange import OUR_FAULT, PASSED, Bridge
from .folders import Folder
from .pytest_runs import run_pytest, solution_module
from .replacements import Replacements
from .surroundings import Setting, record_notices, repeat_notices

Scope = dict[str, object]
end: Bridge
"""This process's end of the bridge."""
# Made once, in the process that every program is forked from. Nearly every answer offers a function.
_ANSWERS_END, _TESTS_END = Bridge(trusted=False), Bridge(trusted=True)
_TESTS_END.mirror.unpack(*json.loads(json.dumps(_ANSWERS_END.mirror.pack([_ANSWERS_END.objects.shape(FunctionType)]))))
_FILES, _SETTING, _NOTICES = "changed files", "changed setting", "new notices"


class Order(NamedTuple):
    """What the tests' side does."""

    before: Sequence[str]
    """Sources to run before there is an answer."""
    names: Sequence[str]
    """The names to take from the answer."""
    required: Sequence[str]
    """Those of them that replace a name of the tests."""
    after: Sequence[str]
    seconds: float
    """The CPU time that both sides have together."""
    modules: Sequence[str] = ()
    """All that the tests import, so that a missing one shows before the answer can have a hand in it."""
    given: Sequence[tuple[str, str]] = ()
    """Steps that prepare the answer's side: `run` a source, `share` a class that both have defined, `give` a value."""
    lent: Sequence[str] = ()
    """The classes of the test itself that the answer may use, once they are defined."""
    seeded: Sequence[str] = ()
    """The modules whose `seed` is to work on both sides."""
    evaluates: bool = False
    unpickles: bool = False
    literals: Sequence[str] = ()
    visible: Sequence[str] = ()
    has_module: bool = False
    """Whether the tests can import `solution`."""
    imported: Sequence[str] = ()
    """The answer's names that the module has, besides `names`."""
    runs_pytest: bool = False
    shares_files: bool = False
    shares_setting: bool = False
    hears_notices: bool = False
    patched: Sequence[str] = ()
    """The paths of what the tests patch in libraries."""


def serve() -> NoReturn:
    """The order has the answer's `source`, and the `names` to offer."""
    global end
    order = json.loads(sys.stdin.read())
    bridge = end = _ANSWERS_END
    scope = vars(sys.modules.setdefault("solution", ModuleType("solution")))
    replacements = Replacements()
    offered: Scope = {}
    folders: list[Folder] = []
    setting = Setting()
    notices: list[list[object]] = []

    def run(source: str) -> None:
        _run(source, "solution.py", scope)

    def load() -> int:
        given = dict(scope)
        run(order["source"])
        offered.update(given)
        bridge.news = rebound
        bridge.objects.share_repeated(scope)
        return sys.getrecursionlimit()

    def rebound() -> list[object]:
        news = {name: scope[name] for name in order["names"] if name in scope and scope[name] is not offered.get(name)}
        offered.update(news)
        if notices:
            news[_NOTICES], notices[:] = notices[:], []
        return [*(part for pair in news.items() for part in pair), *_changed_files(folders)]

    def take(news: Scope) -> None:
        for name, value in news.items():
            if name in replacements.originals:
                replacements.replace(name, value)
            elif name == _FILES:
                folders[0].apply(value)  # type: ignore[arg-type]
            elif name == _SETTING:
                setting.follow(value)  # type: ignore[arg-type]
            else:
                scope[name] = value

    bridge.on_news = take
    bridge.connect()
    bridge.serve_forever(
        run=run,
        give=scope.__setitem__,
        share=lambda name: bridge.objects.share(scope, name),
        share_files=lambda: folders.append(Folder(trusted=False)),
        record_notices=lambda: record_notices(notices),
        watch=replacements.watch,
        load=load,
        seed=_seed,
    )


def use() -> NoReturn:
    """Run a test. The exit code is its result."""
    global end
    order = Order(**json.loads(sys.stdin.read()))
    del sys.path[0]
    bridge = end = _TESTS_END
    bridge.seconds = order.seconds
    bridge.suspicions.classes.update(order.names, order.imported)
    scope = vars(sys.modules["__main__"])
    try:
        for module in order.modules:
            __import__(module)
        bridge.connect()
        for module in order.seeded:
            _share_seeds(bridge, module)
        for source in order.before:
            _run(source, "setup.py", scope)
        _prepare_answer(bridge, order, scope)
    except Exception as error:  # noqa: BLE001 - the answer has had no part in it
        hint = " (see the option `packages`)" if isinstance(error, ImportError) else ""
        print(f"the row's set-up fails: {type(error).__name__}: {error}{hint}", file=sys.stderr, flush=True)
        os._exit(OUR_FAULT)
    if order.evaluates:
        Evaluator(scope, order.literals, order.visible).install()
    if order.unpickles:
        confine_pickles()
    try:
        _load_answer(bridge, order, scope)
        for source in order.after:
            _run(source, "test.py", scope)
        if order.runs_pytest:
            run_pytest(scope, [*order.names, *order.imported])
    except SystemExit as request:
        if any(request is one for one in bridge.exits) or _is_from_a_string(request.__traceback__):
            sys.exit("the program called exit")
        if request.code or order.has_module:  # Under pytest, no exit is a pass.
            sys.exit(1)
    os._exit(PASSED)


def _is_from_a_string(traceback: TracebackType | None) -> bool:
    """A library, such as `timeit`, may have run the answer's text."""
    if traceback is None:
        return False
    name = traceback.tb_frame.f_code.co_filename
    return (name.startswith("<") and not name.startswith("<frozen ")) or _is_from_a_string(traceback.tb_next)


def _seed(module: str, /, *arguments: object, **keywords: object) -> None:
    importlib.import_module(module).seed(*arguments, **keywords)


def _share_seeds(bridge: Bridge, module: str) -> None:
    names = vars(importlib.import_module(module))
    own = names["seed"]

    def seed(*arguments: object, **keywords: object) -> None:
        own(*arguments, **keywords)
        bridge.ask("seed", module, *arguments, **keywords)

    names["seed"] = seed


def _prepare_answer(bridge: Bridge, order: Order, scope: Scope) -> None:
    for step, content in order.given:
        if step == "share":
            bridge.objects.share(scope, content)
        if step != "give":
            bridge.ask(step, content)
        elif content in scope:
            bridge.ask(step, content, scope[content])


def _load_answer(bridge: Bridge, order: Order, scope: Scope) -> None:
    # After `from math import *`, the tests may have every name already, and would then test the library.
    required = order.required or (order.names if scope.keys() >= set(order.names) else ())
    ours = set(scope).difference(required)
    taken: Scope = {}
    replacements = Replacements()
    if order.patched:
        replacements.watch(order.patched)
        bridge.ask("watch", order.patched)
    originals, sent = replacements.originals, replacements.present()

    module = vars(solution_module(lambda name, value: bridge.ask("give", name, value))) if order.has_module else {}
    folders = [Folder(trusted=True)] if order.shares_files else []
    if folders:
        bridge.ask("share_files")
    if order.hears_notices:
        bridge.ask("record_notices")
    setting = Setting() if order.shares_setting else None

    def take(news: Scope) -> None:
        if folders and _FILES in news:
            folders[0].apply(news[_FILES])  # type: ignore[arg-type]
        if order.hears_notices and _NOTICES in news:
            repeat_notices(news[_NOTICES])  # type: ignore[arg-type]
        if order.has_module:
            module.update({name: news[name] for name in (*order.names, *order.imported) if name in news})
            module["__all__"] = [name for name in order.names if name in module]
        for name in order.names:
            is_free = scope.get(name) is taken[name] if name in taken else name in required or name not in scope
            if name in news and name not in ours and is_free:
                scope[name] = taken[name] = news[name]

    def replaced() -> list[object]:
        present = replacements.present() | {name: scope.get(name) for name in order.lent}
        news = {name: now for name, now in present.items() if now is not sent.get(name)}
        sent.update(news)
        parts = [part for name, now in news.items() for part in (name, None if now is originals.get(name) else now)]
        state = setting and setting.change()
        return [*parts, *_changed_files(folders), *((_SETTING, state) if state else ())]

    bridge.news, bridge.on_news = replaced, take
    # Tests go through a deep result with the limit that the answer has set.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), bridge.ask("load")))
    for name in required:
        if name not in taken:
            raise NameError(f"the program does not define {name!r}")


def _changed_files(folders: Sequence[Folder]) -> list[object]:
    return [part for folder in folders if (changes := folder.changes()) for part in (_FILES, changes)]


def _run(source: str, name: str, scope: Scope) -> None:
    if source:
        exec(compile(source, name, "exec", dont_inherit=True), scope)
