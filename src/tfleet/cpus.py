"""How many CPUs this process may really use."""

import math
import os
from pathlib import Path

_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])  # cgroup v2, then v1


def cpu_count(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores we may run on, capped by the container's CPU limit, which TensorFlow ignores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        if (cgroup / names[0]).exists():
            quota, period = (word for name in names for word in (cgroup / name).read_text().split())
            if quota not in ("max", "-1"):
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores
