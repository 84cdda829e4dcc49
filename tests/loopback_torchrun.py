"""`torchrun` with two processes, on loopback. Left to itself, its store would listen on every interface."""

import os
import socket
import sys

import timm  # noqa: F401  (once, for processes that are forked)
from torch.distributed import TCPStore, run

listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
# torchrun's own store joins this one, as a second tenant of the port.
store = TCPStore("127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach())
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
run.main(["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", *sys.argv[1:]])
