"""Sockets for requests that must not arrive after their deadline."""

import math
import socket
import struct
import sys

import aiohttp


def abortive_socket(timeout: float, address: aiohttp.AddrInfoType) -> socket.socket:
    """Drops what a request that timed out has not sent, lest it arrive after its successor."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    if sys.platform == "linux":  # the event loop closes no socket while it has more to write
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, math.ceil(timeout * 1000))
    return made
