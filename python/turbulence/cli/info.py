"""`turbulence info`."""

import platform
from importlib import metadata

import turbulence
from turbulence.cli.text import say, say_table

LIBRARIES = ("torch", "triton", "numpy", "scipy", "opencv-python-headless", "av", "tifffile")


def info() -> None:
    """Print versions, devices, and each op's back end with the reason for it."""
    say(f"turbulence {turbulence.__version__}, Python {platform.python_version()}, {platform.platform()}")
    say_table([[name, _version(name)] for name in LIBRARIES])
    for device, description in _devices().items():
        say()
        say(f"{device}: {description}")
        say_backends(device)


def say_backends(device: str) -> None:
    import turbkern

    say_table([[op, backend.name, backend.reason] for op, backend in turbkern.backends(device).items()])


def _version(library: str) -> str:
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return "not installed"


def _devices() -> dict[str, str]:
    import torch

    devices = {"cpu": f"{platform.machine()}, threads: {torch.get_num_threads()}"}
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        devices[f"cuda:{index}"] = f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB, sm_{gpu.major}{gpu.minor}"
    return devices
