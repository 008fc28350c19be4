"""Where each prior's code and weights come from, and what to say when they don't."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from turbulence.errors import InputError

Folder = str | PathLike[str] | None

_INSTALL = "Install the `priors` extra: pip install '.[priors]' in the checkout"
_REAL_ESRGAN = "RealESRGAN_x4plus.pth from https://github.com/xinntao/Real-ESRGAN/releases"


@dataclass(frozen=True)
class Source:
    title: str
    library: str
    repository: str | None = None  # on Hugging Face
    files: tuple[str, ...] = ()


SOURCES = {
    "lpips": Source("LPIPS", "lpips", "timm/vgg16.tv_in1k", ("model.safetensors",)),
    "clip": Source(
        "CLIP",
        "open_clip",
        "timm/vit_base_patch32_clip_224.openai",
        ("open_clip_config.json", "open_clip_model.safetensors"),
    ),
    "depth": Source("MiDaS", "transformers", "Intel/dpt-hybrid-midas", ("config.json", "pytorch_model.bin")),
    "enhancer": Source("Real-ESRGAN", "spandrel"),
}
"""By the name of the prior's switch, which is also that of its subfolder."""


def _subfolder(name: str, folder: str | PathLike[str]) -> Path:
    return Path(folder).expanduser() / name


def _remedy(names: Sequence[str], folder: Folder) -> str:
    def step(name: str) -> str:
        source, place = SOURCES[name], _subfolder(name, folder or "FOLDER")
        if source.repository is None:
            return f"put {_REAL_ESRGAN} in {place}"
        return f'run `hf download {source.repository} {" ".join(source.files)} --local-dir "{place}"`'

    then = "" if folder else ", and give --weights FOLDER"
    return f"To get the weights, {'; '.join(map(step, names))}{then}."


def _titles(names: Sequence[str]) -> str:
    return ", ".join(f"{SOURCES[name].title} ({name})" for name in names)


def check_available(names: Sequence[str], folder: Folder) -> None:
    """Name all that is plainly missing, before anything is imported or downloaded."""
    if absent := [name for name in names if find_spec(SOURCES[name].library) is None]:
        raise InputError(f"no library for {_titles(absent)}. {_INSTALL}.")
    if folder:
        absent = [name for name in names if not any(_subfolder(name, folder).glob("*"))]
        if absent:
            raise InputError(f"{folder} has no weights for {_titles(absent)}. {_remedy(absent, folder)}")
    elif absent := [name for name in names if SOURCES[name].repository is None]:
        # Once there is a folder, every prior must be in it.
        switches = " ".join(f"--no-{name}" for name in absent)
        raise InputError(f"{_titles(absent)} needs a weights folder, or else {switches}. {_remedy(names, folder)}")


def _summary(error: Exception) -> str:
    if "weights_only" in str(error):  # torch goes on to advise switching the check off
        return "the file is damaged, or holds more than tensors"
    return " ".join(f"{type(error).__name__}: {error}".split())[:200].rstrip(".")


def _download(source: Source) -> Path:
    from huggingface_hub import hf_hub_download

    assert source.repository
    return Path([hf_hub_download(source.repository, file) for file in source.files][-1]).parent


@contextmanager
def loading(name: str, folder: Folder) -> Iterator[Path]:
    """The folder with a prior's files. A failure inside is an `InputError`, and the global generator is left alone."""
    check_available([name], folder)
    source = SOURCES[name]
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), warnings.catch_warnings(action="ignore"):
        try:
            import_module(source.library)
        except Exception as error:  # a torchvision built for another torch raises RuntimeError
            raise InputError(
                f"{source.library} does not import ({_summary(error)}). {_INSTALL}, with a torchvision that fits torch."
            ) from error
        try:
            yield _subfolder(name, folder) if folder else _download(source)
        except (InputError, MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            raise InputError(f"can't load {_titles([name])}: {_summary(error)}. {_remedy([name], folder)}") from error


def read_tensors(path: Path) -> dict[str, Any]:
    """A safetensors file, or one of torch's through its restricted unpickler, whatever the environment asks for."""
    from safetensors.torch import load_file

    return load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
