"""The CPUs and GPUs of a Ray cluster, offered to the engine as devices: `--device ray`.

`connection` joins the cluster, `placement` puts a `worker` on each GPU and on each node's CPUs, and
`remote` is such a worker as the engine sees it. Placement, transport and failure detection are Ray's.
"""

from importlib.util import find_spec

from powsmith.devices import Fleet
from powsmith.errors import DeviceError


def fleet(threads: int | None = None) -> Fleet:
    """`threads` is the most CPUs to take on each node."""
    if not find_spec("ray"):
        raise DeviceError("ray is not available: pip install 'powsmith[cluster]'")
    from powsmith.cluster.placement import RayFleet

    return RayFleet(threads)
