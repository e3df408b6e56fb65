"""The program that the library runs as its supervisor, when the real one is a child of multiprocessing's fork server.

It passes on the library's descriptors, and ends when and as the real one does. That one dies with it in turn, since
this holds its lifeline. It is started for every pool, so it imports little, and nothing of ringfeed's.
"""

import contextlib
import os
import signal
import socket
import sys


def main(link_fd: int, status: int) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    with socket.socket(fileno=link_fd) as link, contextlib.suppress(ConnectionError):
        socket.send_fds(link, [b"."], [int(fd) for fd in os.environ["RINGFEED_SUPERVISOR"].split()])
        link.recv(1)
    os.read(status, 8)  # its pid
    news = os.read(status, 8)
    code = int.from_bytes(news, sys.byteorder, signed=True) if news else 1  # the fork server may have died earlier
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no other action
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.raise_signal(-code)
    os._exit(code)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
