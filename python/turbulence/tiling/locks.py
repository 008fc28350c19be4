"""Locks that work on any file system, and that outlive no holder for long."""

from pathlib import Path

from filelock import SoftFileLease

LEASE = 10.0  # seconds without a heartbeat, after which a holder on another machine is taken for dead


def lock_at(path: Path) -> SoftFileLease:
    """A lease, since cluster file systems often lack `flock`. A dead holder on this machine is seen at once."""
    return SoftFileLease(path, lease_duration=LEASE, heartbeat_interval=LEASE / 10)
