"""A real Ray cluster that never leaves loopback. Each node is a child process, which runs this file.

`ray start` will not do. Even with the dashboard and usage statistics off, its head starts an API server that
asks the cloud providers' metadata addresses where it is running. These nodes do without that process.
"""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import psutil

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system: use loopback, and seek no other address.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_worker_niceness": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),  # Other users of this machine cannot run code on the cluster.
}


class Node:
    def __init__(self, folder, cpus, gpus=0, head="", env=None):
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, folder, str(cpus), str(gpus), head],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=folder,
            env=os.environ | ENVIRONMENT | (env or {}),
        )
        self.address = self._process.stdout.readline().strip()
        if not self.address.startswith("127.0.0.1:"):
            self.close()
            raise RuntimeError("a Ray node did not start")

    def processes(self):
        root = psutil.Process(self._process.pid)
        return [root, *root.children(recursive=True)]

    def close(self):
        """As by a power cut: no process of it says goodbye."""
        if self._process.poll() is None:
            processes = self.processes()
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._process.communicate()


class Cluster(NamedTuple):
    folder: Path
    head: Node

    def node(self, cpus, gpus=0, env=None):
        """One more, which is killed when its context ends."""
        return closing(Node(self.folder, cpus, gpus, self.head.address, env))


@contextmanager
def cluster(cpus):
    """With a head of so many CPUs. This process and its children can use it as the device `ray`."""
    # The folder has a short name, as the paths of Ray's sockets must fit 107 bytes.
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        closing(Node(folder, cpus)) as head,
        patch.dict(os.environ, ENVIRONMENT | {"RAY_ADDRESS": head.address}),
    ):
        import ray  # Only now, as it reads the environment.

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before its settings"
        try:
            yield Cluster(Path(folder), head)
        finally:
            ray.shutdown()


def _serve(folder, cpus, gpus, head):
    from ray._private import node, parameter

    class WithoutApiServer(node.Node):
        def start_api_server(self, **_):
            pass

    assert hasattr(node.Node, "start_api_server"), "Ray has moved what must be left out"
    # Ray takes a quarter of a minute to give a node up. These make that a few seconds.
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
    settings = parameter.RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head or None,
        num_cpus=int(cpus),
        num_gpus=int(gpus),
        object_store_memory=80 << 20,
        temp_dir=folder,
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config={} if head else quick | {"enable_metrics_collection": False},
    )
    print(WithoutApiServer(settings, head=not head).gcs_address, flush=True)
    sys.stdin.read()  # If the parent dies, this ends, and Ray's exit handler stops the node.


if __name__ == "__main__":
    _serve(*sys.argv[1:])
