"""`--device ray`, on a real cluster on loopback."""

from tests.cluster import loopback
from tests.salts.oracle import BASE, ME, OWNER
from tests.support import run


def test_a_cluster_finds_what_the_cpu_does(command):
    """These two send workers a puzzle and a score that are closures."""
    createx = ["createx", "--caller", ME, "-s", "Ab", "-c", "--zero-bytes", 1]
    solana = ["solana", "--base", BASE, "--owner", OWNER, "-e", "ray", "--ignore-case"]
    with loopback.cluster(cpus=1):
        for scheme in createx, solana:
            line = ["salt", *scheme, "--seed", 5, "--count", 2, "--quiet"]
            done = run(*line, "--device", "ray")
            assert (done.returncode, done.stderr) == (0, ""), done.stderr
            assert done.stdout == command(*line, "--device", "cpu").stdout
