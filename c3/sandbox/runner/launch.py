"""Turns a fresh fork of the cell into the program."""

from __future__ import annotations

import _io
import _signal
import atexit
import builtins
import errno
import gc
import marshal
import os
import resource
import sys
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from .jail import Jail
    from .no_jail import NoJail

MAX_OPEN_FILES = 256
_MB = 2**20
_BAD_BINARY = (errno.ENOEXEC, errno.ENOENT, errno.EINVAL, errno.ELIBBAD, errno.ENOMEM, errno.EIO)


def launch(jail: Jail | NoJail, descriptors: list[int]) -> NoReturn:
    """Run the program that the first descriptor describes. That file is left empty, or holding why we could not."""
    order, stdin, stdout, stderr, *pipes = descriptors
    try:
        argv, files, fifos, cpu, memory, output = marshal.loads(os.pread(order, os.fstat(order).st_size, 0))
        os.setsid()
        os.dup2(stdin, 0)
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        jail.confine()
        os.chdir(jail.scratch)
        for name, content in files.items():
            _write(name, content)
        for index, name in enumerate(fifos):
            os.set_inheritable(pipes[index], True)
            os.symlink(f"/proc/self/fd/{pipes[index]}", name)
        _limit(resource.RLIMIT_FSIZE, int(output * _MB))
        # These two stand behind the watcher. Threads and allocators reserve far more addresses than they use.
        _limit(resource.RLIMIT_CPU, int(cpu) + 2)
        _limit(resource.RLIMIT_AS, int((2 * memory + 1536) * _MB))
        _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
        os.ftruncate(order, 0)
        if argv[0] != "python":
            _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
            _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
            _execute(argv, files)
        source = files[argv[1]]
        for descriptor in (order, stdin, stdout, stderr):
            os.close(descriptor)
    except BaseException as error:  # noqa: BLE001 - the supervisor raises it
        try:
            os.ftruncate(order, 0)
            os.pwrite(order, f"{type(error).__name__}: {error}".encode(errors="replace"), 0)
        finally:
            os._exit(127)
    code = 1
    try:
        code = _run_python(source, argv[1:], jail.scratch)
    finally:
        os._exit(code)


def _execute(argv: list[str], files: dict[str, bytes]) -> NoReturn:
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        # An answer can compile to a binary that the kernel refuses. That is its own failure.
        if argv[0].removeprefix("./") not in files or error.errno not in _BAD_BINARY:
            raise
        os.write(2, f"the program cannot be started: {error.strerror}".encode())
        os._exit(126)


def _limit(kind: int, value: int) -> None:
    try:
        resource.setrlimit(kind, (value, value))
    except ValueError:  # the limit that we inherited is lower still
        pass


def _write(name: str, content: bytes) -> None:
    if "/" in name:
        os.makedirs(os.path.dirname(name), exist_ok=True)
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT, 0o755)
    while content:
        content = content[os.write(descriptor, content) :]
    os.close(descriptor)


def _run_python(source: bytes, argv: list[str], folder: str) -> int:
    """Do what `python FILE` does, from the first line to the exit code."""
    _signal.signal(_signal.SIGINT, _signal.default_int_handler)
    main = sys.modules["__main__"] = ModuleType("__main__")
    path = f"{folder}/{argv[0]}"
    main.__dict__.update(__file__=path, __builtins__=builtins)
    sys.argv = argv
    sys.path.insert(0, folder)
    gc.enable()
    code = 0
    try:
        exec(compile(source, path, "exec", dont_inherit=True), main.__dict__)
    except SystemExit as request:
        code = _exit_code(request.code)
    except BaseException as error:  # noqa: BLE001 - the program's own, shown as the interpreter would
        error.__traceback__ = error.__traceback__.tb_next if error.__traceback__ else None
        sys.excepthook(type(error), error, error.__traceback__)
        code = 1
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    # A full shutdown would take longer than most programs. What shows of it is destructors and flushed files.
    flushed = _flush(sys.stdout)
    for stream in [item for item in gc.get_objects() if issubclass(type(item), _io._IOBase)]:
        _flush(stream)
    del main, sys.modules["__main__"]
    gc.collect()
    for stream in (sys.stdout, sys.__stdout__, sys.stderr):
        _flush(stream)
    return code if flushed else 120


def _exit_code(value: object) -> int:
    if value is None or isinstance(value, int):
        return (value or 0) & 0xFF
    print(value, file=sys.stderr)
    return 1


def _flush(stream: object) -> bool:
    try:
        stream.flush()  # type: ignore[attr-defined]
    except (ValueError, AttributeError):  # closed, or replaced by something else
        pass
    except OSError:
        return False
    return True
