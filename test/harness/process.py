"""Child processes and temporary folders, none of which outlives this process."""

import atexit
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

T = TypeVar("T")

_open_resources: list["Resource"] = []
_ports_handed_out: set[int] = set()


class Resource:
    """Owns a temporary folder. Closed by `with`, by `close`, or at the latest on exit."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"ks-{type(self).__name__.lower()}-"))
        self.folder.chmod(0o755)
        _open_resources.append(self)

    def stop(self) -> None:
        """Ends whatever runs in the folder."""

    def close(self) -> None:
        if self in _open_resources:
            self.stop()
            shutil.rmtree(self.folder)
            _open_resources.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Daemon:
    """A server process that logs to a file, and that the terminal's Ctrl-C does not reach."""

    def __init__(self, log: Path) -> None:
        self.log = log
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, *command: str | Path, **options: Any) -> None:
        if self.is_running:
            raise RuntimeError(f"{command[0]} is running already")
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                start_new_session=True,
                **options,
            )

    @property
    def pid(self) -> int:
        assert self._process, "never started"
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def wait_until_ready(self, is_ready: Callable[[], object], deadline: float = 120) -> None:
        """Raises, with the end of the log, if the server exits or is not ready in time."""
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not self.is_running or is_ready(), deadline)
            if self.is_running:
                return
        raise RuntimeError(f"server did not start:\n{self.log.read_text(errors='replace')[-8000:]}")

    def send(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def end(self, number: signal.Signals = signal.SIGKILL, deadline: float = 60) -> None:
        """Sends a signal and waits for the exit."""
        self.send(number)
        wait_until(lambda: not self.is_running, deadline, f"the exit after {number.name}")


def wait_until(condition: Callable[[], T | None], deadline: float = 30, what: str = "") -> T:
    """Returns the first true value of `condition`; TimeoutError after `deadline` seconds."""
    end = time.monotonic() + deadline
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > end:
            raise TimeoutError(f"waited {deadline} s for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value


def run(*command: str | Path, **options: Any) -> str:
    """Returns a command's output, less the last newline. A failure raises with all it printed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return str(done.stdout).removesuffix("\n")


def free_port() -> int:
    """A loopback port that nothing listens on, and that this process has not been given before."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _ports_handed_out:
            _ports_handed_out.add(port)
            return port


def kill_family(parent: Daemon) -> None:
    """Kills a server and its children at one stroke, so that none can react to another's death."""
    if not parent.is_running:
        return
    parent.send(signal.SIGSTOP)
    children = [pid for pid, parent_pid in _living_processes().items() if parent_pid == parent.pid]
    for pid in children:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    parent.end()
    wait_until(lambda: _living_processes().keys().isdisjoint(children))


def _living_processes() -> dict[int, int]:
    """The parent of every process that is not a zombie."""
    parents = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            state, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(pid)] = int(parent)
    return parents


def _on_end_signals(handler: Callable[..., None]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, handler)


def _interrupt_once(*_: object) -> None:
    """Every request to end unwinds the stack as Ctrl-C does; a repeat must not cut that short."""
    _on_end_signals(lambda *_: None)
    raise KeyboardInterrupt


@atexit.register
def _close_all() -> None:
    _on_end_signals(lambda *_: None)
    with contextlib.ExitStack() as stack:
        for resource in _open_resources:
            stack.callback(resource.close)


_on_end_signals(_interrupt_once)
