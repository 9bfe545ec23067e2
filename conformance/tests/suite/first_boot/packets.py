"""Sends real packets between namespaces. Prints the source port of each exchange that works.

Arguments: PROTOCOL CLIENT_SPACE SOURCE SERVER_SPACE TARGET PORT COUNT SECONDS
"""

import ctypes
import socket
import sys

protocol, client_space, source, server_space, target, *numbers = sys.argv[1:]
port, count, seconds = int(numbers[0]), int(numbers[1]), float(numbers[2])
family = socket.AF_INET6 if ":" in target else socket.AF_INET
kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM


def open_in(space: str, address: tuple[str, int]) -> socket.socket:
    with open(f"/run/netns/{space}") as namespace:
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
    opened = socket.socket(family, kind)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    opened.settimeout(seconds)
    opened.bind(address)
    return opened


def exchange(client: socket.socket) -> object:
    client.connect((target, port))
    if protocol == "tcp":
        return server.accept()[1][1]
    client.send(b"?")
    peer = server.recvfrom(1)[1]
    # A one-way packet is enough to harm a machine. Its own need their answer.
    if server_space == "outside":
        server.sendto(b"!", peer)
        client.recv(1)
    return peer[1]


server: socket.socket = open_in(server_space, ("", port))
if protocol == "tcp":
    server.listen()
for _ in range(count):
    with open_in(client_space, (source, 0)) as client:
        try:
            print(exchange(client))
        except OSError:
            break
