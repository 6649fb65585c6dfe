"""A pseudo-terminal with a program in it, read as a user would read it."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import threading
import time

import pyte
from bench import wait_until

COLUMNS, ROWS = 120, 50
# Sequences for keyboards and colours, which pyte would print.
PRIVATE = re.compile(rb"\x1b\[[<>=?][0-9;]*[umq]|\x1b\[\?[0-9;]*\$p|\x1b\[\?\d*n|\x1b[P_].*?\x1b\\")


class Terminal:
    def __init__(self, bench, *command):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))
        self.screen, self.lock = pyte.Screen(COLUMNS, ROWS), threading.Lock()
        self.screen.write_process_input = self.press
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            cwd=bench.project,
            env=bench.environment | {"TERM": "xterm-256color"},
            stdin=slave,
            stdout=slave,
            stderr=slave,
            user=bench.user,
            group=bench.user,
            extra_groups=None if bench.user is None else [],
        )
        os.close(slave)
        threading.Thread(target=self.follow, daemon=True).start()

    def follow(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(OSError):
            while data := os.read(self.master, 1 << 16):
                with self.lock:
                    stream.feed(PRIVATE.sub(b"", data))

    def text(self):
        with self.lock:
            return "\n".join(filter(None, map(str.rstrip, self.screen.display)))

    def sees(self, words, seconds=60):
        try:
            wait_until(lambda: words in self.text(), f"the terminal shows {words!r}", seconds)
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{self.text()}") from None

    def press(self, keys):
        os.write(self.master, keys.encode())

    def type(self, words):
        """An Enter that comes at once would be taken for part of a paste."""
        self.press(words)
        self.sees(words[-20:])
        time.sleep(0.3)
        self.press("\r")

    def ends(self, code=0):
        wait_until(lambda: self.process.poll() is not None, f"the program has ended:\n{self.text()}", 30)
        time.sleep(0.1)
        assert self.process.returncode == code, self.text()

    def kill(self):
        self.process.kill()
        self.process.wait()
