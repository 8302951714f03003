"""How many CPUs this process may really use."""

import math
import os
from pathlib import Path


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The CPUs in the affinity mask, or the container's quota if that is less."""
    if hasattr(os, "sched_getaffinity"):
        visible = len(os.sched_getaffinity(0))
    else:
        visible = os.cpu_count() or 1
    return max(1, math.ceil(min(visible, _quota(cgroup))))


def _quota(cgroup: Path) -> float:
    version_2 = [cgroup / "cpu.max"]
    version_1 = [cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"]
    for files in (version_2, version_1):
        if files[0].exists():
            quota, period = " ".join(file.read_text() for file in files).split()
            return math.inf if quota in ("max", "-1") else int(quota) / int(period)
    return math.inf
