"""unauthenticated.py SEED COUNT ADDRESS PORT...: keeps COUNT connections of each kind open to each port of the rig.

It makes the file `go` once all are open, and goes on with new ones until the file `done` is there.
"""

import contextlib
import pathlib
import random
import resource
import socket
import sys
import time

SEED, COUNT = map(int, sys.argv[1:3])
TARGETS = list(zip(sys.argv[3::2], map(int, sys.argv[4::2])))
chance = random.Random(SEED)


def connect(target, first_bytes):
    connection = socket.socket()
    connection.settimeout(0.001)
    with contextlib.suppress(OSError):
        connection.connect(target)
        connection.send(first_bytes)
    return connection


def one_of_each(target):
    silent, slow, forged = b"", b"c", b"commtune" + chance.randbytes(64)
    oversized = forged[:40] + b"\xff" * 32768
    return [connect(target, first_bytes) for first_bytes in (silent, slow, forged, oversized)]


resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
held = [each for _ in range(COUNT) for target in TARGETS for each in one_of_each(target)]
pathlib.Path("go").touch()
give_up = time.monotonic() + 60
while not pathlib.Path("done").exists():
    if time.monotonic() > give_up:
        sys.exit("the launch waited for the unauthenticated connections to close")
    for each in one_of_each(chance.choice(TARGETS)):
        held.pop(chance.randrange(len(held))).close()
        held.append(each)
    time.sleep(0.002)
