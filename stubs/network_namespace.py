"""A Linux network namespace whose only interface is loopback."""

import socket
import subprocess
import sys
from contextlib import contextmanager

from stubs.requirements import find_program, skip_missing_requirement

# Runs in the namespace: passes a listening socket out through stdin, then waits for EOF.
_HOLDER_SCRIPT = """
import socket, subprocess, sys
subprocess.run([sys.argv[1], "link", "set", "lo", "up"], check=True)
channel, listener = socket.socket(fileno=0), socket.create_server(("127.0.0.1", 0))
socket.send_fds(channel, [b"1"], [listener.fileno()])
channel.recv(1)
"""


@contextmanager
def create_network_namespace():
    """Yield a socket that listens in a new namespace, and the command prefix that enters it."""
    unshare, nsenter, ip = map(find_program, ("unshare", "nsenter", "ip"))
    channel, holder_channel = socket.socketpair()
    command = [unshare, "--map-root-user", "--net", sys.executable, "-c", _HOLDER_SCRIPT, ip]
    with holder_channel:
        holder = subprocess.Popen(command, stdin=holder_channel)
    with holder, channel:
        descriptors = socket.recv_fds(channel, 1, 1)[1]
        if not descriptors:
            skip_missing_requirement("Permission to create a network namespace")
        prefix = (nsenter, f"--target={holder.pid}", "--user", "--net", "--preserve-credentials")
        with socket.socket(fileno=descriptors[0]) as listener:
            yield listener, prefix
