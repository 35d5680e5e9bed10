"""tap.py NAME MBPS: holds a tap device with that link speed. A bridge reports the speed of its fastest port."""

import ctypes
import fcntl
import os
import signal
import socket
import struct
import sys

TUNSETIFF, IFF_TAP, SIOCETHTOOL, ETHTOOL_SSET, DUPLEX_FULL = 0x400454CA, 2, 0x8946, 2, 1

name, speed = sys.argv[1].encode(), int(sys.argv[2])
tap = os.open("/dev/net/tun", os.O_RDWR)
fcntl.ioctl(tap, TUNSETIFF, struct.pack("16sH22x", name, IFF_TAP))
ethtool_cmd = struct.pack("I8xHB13xH14x", ETHTOOL_SSET, speed & 0xFFFF, DUPLEX_FULL, speed >> 16)
settings = ctypes.create_string_buffer(ethtool_cmd)
fcntl.ioctl(socket.socket(), SIOCETHTOOL, struct.pack("16sP16x", name, ctypes.addressof(settings)))
if os.fork() == 0:
    signal.pause()
