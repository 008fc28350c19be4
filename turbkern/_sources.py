"""Whether the extension was built from this checkout's C++ and CUDA. CMake runs this file to get their digest."""

import hashlib
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "csrc"


def digest() -> str:
    files = sorted(file for file in FOLDER.rglob("[!.]*") if file.suffix in {".h", ".cpp", ".cuh", ".cu"})
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def require_built(extension: object) -> None:
    """A stale extension would misread its arguments. A wheel has no sources, and its extension can't be stale."""
    if (FOLDER / "api.h").exists() and getattr(extension, "sources", None) != digest():
        raise ImportError(f"turbkern was compiled from other sources. Rebuild it with: pip install -e {FOLDER.parent}")


if __name__ == "__main__":
    print(digest())
