"""A real Ray cluster on loopback. Each node has a temporary folder and a PATH of its own, and cannot import whyoff."""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from loopback import free_port

STAY_HERE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # with stats off, the head still reports that they are off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, Ray then uses 127.0.0.1 and seeks no outside address
    "RAY_AUTH_MODE": "token",
    "GRPC_ENABLE_FORK_SUPPORT": "0",  # the server for ray:// forks while gRPC runs, and the child may not start
}


@contextlib.contextmanager
def running(folders):
    """One node with one GPU for each folder. Gives the head's port, the client's port and the callers' variables."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:  # short, because it holds sockets
        # Without this file the head asks the clouds' metadata addresses, even with usage stats off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "whyoff.py").write_text("raise ImportError('a node has no whyoff')")
        variables = STAY_HERE | {"HOME": home, "RAY_TMPDIR": home, "RAY_AUTH_TOKEN": secrets.token_hex()}
        ports = free_port(), free_port()
        command = [sys.executable, __file__, *map(str, (*ports, *folders))]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, env=os.environ | variables | {"PYTHONPATH": home}, cwd=home, **pipes) as nodes:
            assert "ready\n" in nodes.stdout
            yield *ports, variables


def _serve(port, client_port, *folders):
    from ray.cluster_utils import Cluster

    cluster, path = Cluster(), os.environ["PATH"]
    head = {"gcs_server_port": int(port), "ray_client_server_port": int(client_port), "include_dashboard": False}
    for folder in folders:
        for part in ("bin", "tmp", "home"):
            Path(folder, part).mkdir(parents=True, exist_ok=True)
        os.environ.update(PATH=f"{folder}/bin:{path}", TMPDIR=f"{folder}/tmp")
        os.chdir(f"{folder}/home")
        own = {"node_ip_address": "127.0.0.1", "node_name": Path(folder).name, "dashboard_agent_listen_port": 0}
        cluster.add_node(num_gpus=1, **own, **({} if cluster.head_node else head))
    print("ready", flush=True)
    sys.stdin.read()
    cluster.shutdown()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
