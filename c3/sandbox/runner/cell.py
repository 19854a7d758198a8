"""The fork server: a warm interpreter inside a jail, which runs one program at a time.

Each program inherits the cell's memory. So the cell never reads a program, its input or its output; it only hands
descriptors on.
"""

from __future__ import annotations

import _socket
import contextlib
import fcntl
import gc
import marshal
import os
import resource
import signal
import site
import stat
import sys
from typing import TYPE_CHECKING

from . import linux
from .jail import Jail
from .launch import MAX_OPEN_FILES, launch
from .watch import CHILD_ENDED, Ledger, Watch

if TYPE_CHECKING:
    from .no_jail import NoJail

MAX_FIFOS = 64
_PRELOADED = ("bisect", "collections", "functools", "heapq", "itertools", "math", "string")
_HARNESSES = ("runner.bridge", "runner.calls")
_OWN_FRAMES = 6


def main() -> None:
    """Serve the socket whose descriptor is the first argument, until it closes."""
    channel = _socket.socket(fileno=os.dup(int(sys.argv[1])))  # `select` needs a low number
    os.close(int(sys.argv[1]))
    isolate, packages, temporary_folder = marshal.loads(channel.recv(1 << 16))
    _warm_up()
    jail: Jail | NoJail
    try:
        if isolate:
            jail = Jail(packages)
        else:
            from . import no_jail

            jail = no_jail.NoJail(packages, temporary_folder)
    except OSError as error:
        sys.exit(error.strerror or str(error))
    linux.prctl(linux.PR_SET_DUMPABLE, 0)
    sys.path[-1:] = jail.import_path
    os.environ.update(HOME=jail.scratch, TMPDIR=jail.scratch, PYTHONPATH=os.pathsep.join(jail.import_path))
    gc.collect()
    gc.freeze()
    gc.disable()
    try:
        channel.send(b"ready")
        while _serve_one(channel, jail):
            pass
    finally:
        jail.close()


def _warm_up() -> None:
    for name in (*_PRELOADED, *_HARNESSES):
        __import__(name)
    site.setquit()
    site.setcopyright()
    site.sethelper()
    sys.setrecursionlimit(sys.getrecursionlimit() + _OWN_FRAMES)
    os.umask(0o022)
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as preference:
        preference.write("1000")  # if the machine runs out of memory, spare the trainer
    stack = resource.getrlimit(resource.RLIMIT_STACK)[1]
    resource.setrlimit(resource.RLIMIT_STACK, (stack, stack))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES, MAX_OPEN_FILES))
    # Process 1 gets only the signals that it handles.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, CHILD_ENDED)


def _serve_one(channel: _socket.socket, jail: Jail | NoJail) -> bool:
    message, attached, _, _ = channel.recvmsg(4096, _socket.CMSG_SPACE(4 * (5 + MAX_FIFOS)), _socket.MSG_CMSG_CLOEXEC)
    if not message:
        return False
    ledger, *descriptors = memoryview(attached[0][2]).cast("i").tolist()
    limits, line, output_file = marshal.loads(message)
    pid = os.fork()
    if pid == 0:
        channel.close()
        os.close(ledger)
        launch(jail, descriptors)
    report = Watch(jail, pid, *limits).wait(channel.fileno(), Ledger(ledger, line))
    if output_file is not None:
        _replace_content(descriptors[2], f"{jail.scratch}/{output_file}")
    for descriptor in (ledger, *descriptors):
        os.close(descriptor)
    jail.wipe()
    channel.send(marshal.dumps(report))
    return True


def _replace_content(target: int, path: str) -> None:
    """Copy what the program left at `path`, if that is a plain file."""
    os.ftruncate(target, 0)
    try:
        source = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return
    # The program shared this descriptor, and may have changed its flags and position.
    fcntl.fcntl(target, fcntl.F_SETFL, 0)
    os.lseek(target, 0, os.SEEK_SET)
    if stat.S_ISREG(os.fstat(source).st_mode):
        while os.sendfile(target, source, None, 1 << 24):
            pass
    os.close(source)
