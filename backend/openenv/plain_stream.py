"""Reads and writes a socket without TLS in one system call each.

Python's own timeouts cost two more calls each time, and every call lets another thread take the interpreter.
With 16 connections, that switching took longer than the work.
"""

import socket
import struct
import sys

import httpcore


class PlainStream(httpcore.NetworkStream):
    def __init__(self, plain: socket.socket) -> None:
        self._socket = plain
        self._timeouts: dict[int, float | None] = {}
        plain.setblocking(True)

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            self._limit(socket.SO_RCVTIMEO, timeout)
            return self._socket.recv(max_bytes)
        except OSError as error:
            raise (
                httpcore.ReadTimeout if isinstance(error, BlockingIOError) else httpcore.ReadError
            ) from error

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        try:
            self._limit(socket.SO_SNDTIMEO, timeout)
            self._socket.sendall(buffer)
        except OSError as error:
            raise (
                httpcore.WriteTimeout if isinstance(error, BlockingIOError) else httpcore.WriteError
            ) from error

    def _limit(self, option: int, timeout: float | None) -> None:
        if self._timeouts.get(option) != timeout:
            microseconds = 0 if timeout is None else max(1, int(timeout * 10**6))  # Zero means no limit.
            self._socket.setsockopt(
                socket.SOL_SOCKET, option, struct.pack("ll", *divmod(microseconds, 10**6))
            )
            self._timeouts[option] = timeout


def quickest(stream: httpcore.NetworkStream) -> httpcore.NetworkStream:
    """Call it only once the stream holds no bytes that it read ahead."""
    beneath = stream.get_extra_info("socket")
    plain = type(beneath) is socket.socket and sys.platform == "linux" and sys.maxsize > 2**32
    return PlainStream(beneath) if plain else stream
