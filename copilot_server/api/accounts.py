"""Which account on this machine holds the other end of a TCP connection."""

import os
import socket
import struct
import sys
from contextlib import suppress

import psutil

from copilot_server.local.proof import SocketAddress

OWN = ""  # the account that runs the server

# See sock_diag(7).
_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_HEADER = struct.Struct("=IHHII")  # nlmsghdr
_QUERY = struct.Struct("=BBxxI")  # inet_diag_req_v2, up to the socket's id
_SOCKET_ID = struct.Struct("!HH16s16sI8s")
_ANSWER = struct.Struct("=xB62xII")  # the state, uid and inode of inet_diag_msg
_ALL_STATES, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8


def from_kernel(client: SocketAddress, server: SocketAddress) -> str | None:
    """Returns the client's account at once, or None where the kernel does not say."""
    if sys.platform != "linux":
        return None
    family = socket.AF_INET6 if ":" in client[0] else socket.AF_INET
    with suppress(OSError, struct.error), socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link:
        hosts = (socket.inet_pton(family, end[0]) for end in (client, server))
        query = _QUERY.pack(family, socket.IPPROTO_TCP, _ALL_STATES)
        query += _SOCKET_ID.pack(client[1], server[1], *hosts, 0, _NO_COOKIE)
        link.send(_HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + query)
        reply = link.recv(4096, socket.MSG_DONTWAIT)
        state, uid, inode = _ANSWER.unpack_from(reply, _HEADER.size)
        # A closed socket has no inode, and reads as root's.
        if _HEADER.unpack_from(reply)[1] == _SOCK_DIAG_BY_FAMILY and inode and state != _TCP_LISTEN:
            return OWN if uid == os.geteuid() else str(uid)
    return None


def from_processes(client: SocketAddress, server: SocketAddress) -> str | None:
    """Returns the client's account from the processes that we may inspect, which include our own. It blocks.

    The newest come first, since some plug-ins start a curl for each request.
    """
    processes = psutil.process_iter(["create_time"])
    for process in sorted(processes, key=lambda each: each.info["create_time"] or 0, reverse=True):
        with suppress(psutil.Error):
            if any((each.laddr, each.raddr) == (client[:2], server[:2]) for each in process.net_connections("tcp")):
                return OWN if process.username() == psutil.Process().username() else process.username()
    return None
