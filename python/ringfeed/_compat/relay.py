"""The program that the library runs as its supervisor, when the real one is a child of multiprocessing's fork server.

It passes on the library's descriptors, and ends when and as the real one does. That one dies with it in turn, since
this holds its lifeline. It runs for every epoch, and importing the public `signal` and `socket` would double its cost.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import sys


def main(link_fd: int, status: int) -> None:
    _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    link = _socket.socket(fileno=link_fd)
    fds = b"".join(int(fd).to_bytes(4, sys.byteorder) for fd in os.environ["RINGFEED_SUPERVISOR"].split())
    try:
        link.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, fds)])
        link.recv(1)
    except ConnectionError:
        pass  # it has died, and the server says of what
    os.read(status, 8)  # its pid
    news = os.read(status, 8)
    code = int.from_bytes(news, sys.byteorder, signed=True) if news else 1  # the server may have died earlier
    if code < 0:
        if -code != _signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
        _signal.raise_signal(-code)
    os._exit(code)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
