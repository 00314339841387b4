"""Only a cluster that the user names is used."""

import pytest

from tests.cluster.loopback import ENVIRONMENT
from tests.support import free_port, run

SCAN = ("scan", "nano", "00" * 32, "--count", 10, "--target", "ff")


@pytest.mark.parametrize(
    ("address", "device", "status", "advice"),
    [
        ("", "ray", 1, "set RAY_ADDRESS"),
        ("local", "ray", 2, "HOST:PORT"),  # To Ray, this means starting a cluster.
        ("127.0.0.1:port", "ray", 2, "HOST:PORT"),
        ("ray://127.0.0.1:{port}", "ray", 2, "on a node of that cluster"),
        (" 127.0.0.1:{port} ", "RAY", 1, "no Ray cluster answers"),
        ("", "ray:0", 2, "named whole"),
    ],
)
def test_without_a_cluster_it_says_what_to_do(address, device, status, advice):
    finished = run(
        *SCAN, "--device", device, env=ENVIRONMENT | {"RAY_ADDRESS": address.format(port=free_port())}
    )
    [line] = finished.stderr.splitlines()
    assert (finished.returncode, finished.stdout, advice in line) == (status, "", True)
