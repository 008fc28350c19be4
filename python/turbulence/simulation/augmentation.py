"""Turbulence as data augmentation."""

import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import get_worker_info

from turbulence.errors import InputError, require_within
from turbulence.pixels import Kind, as_float
from turbulence.simulation.camera import Camera
from turbulence.simulation.distortion import Distortion, Distortions
from turbulence.simulation.settings import FASTEST_WIND, SimulationSettings, require_number, require_seed

Range = float | Sequence[float]
_STEPS = [field.name for field in fields(Camera)]


@dataclass(frozen=True)
class Draw:
    """The turbulence of one batch. It applies to tensors of that batch's shape, with any number of channels."""

    samples: tuple[Distortion, ...]
    """Each sample's settings, tilts and Zernike coefficients."""
    leading: tuple[int, ...]
    """The batch's axes before (C, H, W)."""

    @property
    def tilt(self) -> Tensor:
        """(..., 2, H, W), dx then dy in pixels: before its blur, a frame shows at p the scene's point p + tilt(p)."""
        tilt = torch.stack([sample.tilt for sample in self.samples])
        return tilt.view(*self.leading, *tilt.shape[2:])

    def __call__(self, images: Tensor) -> Tensor:
        """Tilt, blur, noise and any camera, the same each time. uint8 and uint16 are rounded and clipped."""
        if self._checked(images).dtype in (torch.uint8, torch.uint16):
            return torch.as_tensor(Kind(images.dtype, images.device, True).export(self(as_float(images))))
        return self._on_floats(Distortion.__call__, images)

    def linear(self, images: Tensor) -> Tensor:
        """Tilt and blur alone: the operator A."""
        return self._on_floats(Distortion.linear, self._checked(images))

    def adjoint(self, images: Tensor) -> Tensor:
        """A transposed."""
        return _Adjoint.apply(self._checked(images), self.linear)

    def mask(self, labels: Tensor) -> Tensor:
        """Labels of any type, with or without a channel axis, moved by the tilt and never mixed."""
        if isinstance(labels, Tensor) and labels.ndim == len(self.leading) + 2:
            return self.mask(labels.unsqueeze(-3)).squeeze(-3)
        return self._each(Distortion.move_labels, self._checked(labels))

    def _checked(self, images: Tensor) -> Tensor:
        size, device = self.samples[0].tilt.shape[2:], self.samples[0].tilt.device
        shape = images.shape if isinstance(images, Tensor) else ()
        if len(shape) < 3 or 0 in shape or (shape[:-3], shape[-2:]) != (self.leading, size):
            expected = ", ".join(map(str, (*self.leading, "C", *size)))
            raise InputError(f"this draw is for tensors of ({expected}), got {_shape_or_type(images)}")
        if images.device != device:
            raise InputError(f"this draw is for tensors on {device}, got one on {images.device}")
        return images

    def _on_floats(self, method: Callable[[Distortion, Tensor], Tensor], images: Tensor) -> Tensor:
        if not images.is_floating_point():
            raise InputError(f"images must be floats, got {images.dtype}; labels go through the draw's mask")
        return self._each(method, images.to(torch.promote_types(images.dtype, torch.float32))).to(images.dtype)

    def _each(self, method: Callable[[Distortion, Tensor], Tensor], images: Tensor) -> Tensor:
        clips = images.reshape(len(self.samples), -1, *images.shape[-3:])
        made = torch.stack([method(*pair) for pair in zip(self.samples, clips, strict=True)])
        return made.view(*self.leading, *made.shape[-3:])


class _Adjoint(torch.autograd.Function):
    """The transpose of a linear map is its backward pass, and the transpose's own is the map."""

    @staticmethod
    def forward(context: Any, images: Tensor, linear: Callable[[Tensor], Tensor]) -> Tensor:
        context.linear = linear
        with torch.inference_mode(False), torch.enable_grad():
            zeros = images.new_zeros(images.shape).requires_grad_(images.is_floating_point())
            return torch.autograd.grad(linear(zeros), zeros, images)[0]

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return context.linear(*grads), None


class RandomTurbulence(nn.Module):
    """Gives each sample turbulence of its own, with settings drawn uniformly from (low, high) ranges.

    It takes (C, H, W) or (N, C, H, W). With `video`, it takes (T, C, H, W) or (N, T, C, H, W), and a clip's frames
    share their settings and their air. `wind` is a speed, whose direction is random. `camera` is a `Camera`, or its
    fields by name, as numbers or ranges. `SimulationSettings` describes the rest.
    Randomness comes from `generator`, or else from torch's global one.

    >>> augment = RandomTurbulence(d_over_r0=(0.5, 4), noise=(0, 0.01))
    >>> images, labels = torch.rand(2, 3, 32, 48), torch.randint(5, (2, 32, 48))
    >>> draw = augment.draw(images)
    >>> draw(images).shape, draw.mask(labels).dtype
    (torch.Size([2, 3, 32, 48]), torch.int64)
    """

    def __init__(
        self,
        d_over_r0: Range = (0.5, 4.0),
        *,
        sampling: Range = 2.0,
        footprint: Range = 50.0,
        noise: Range = 0.0,
        video: bool = False,
        wind: Range | None = None,
        boiling: Range | None = None,
        tilt: bool = True,
        blur: bool = True,
        scatter: bool = True,
        psf: Literal["p2s", "exact"] = "p2s",
        exposure: Range | None = None,
        camera: Camera | Mapping[str, Any] | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        given = {"d_over_r0": d_over_r0, "sampling": sampling, "footprint": footprint, "noise": noise}
        motion = {name: value for name, value in (("wind", wind), ("boiling", boiling)) if value is not None}
        if exposure is not None:
            motion["exposure"] = exposure
        elif motion and not video:
            raise InputError(f"{' and '.join(motion)} would go unused: give video=True, and clips of (T, C, H, W)")
        self.ranges = {name: _range(name, value) for name, value in (given | motion).items()}
        self.switches: dict[str, Any] = {"tilt": tilt, "blur": blur, "scatter": scatter, "psf": psf}
        self.video, self.generator = video, generator
        self.camera, camera_ranges = _camera_and_ranges(camera)
        self.ranges |= camera_ranges
        for speed in self.ranges.get("wind", ()):
            require_within("wind", speed, 0, FASTEST_WIND)
        lows, highs = ({name: ends[end] for name, ends in self.ranges.items()} for end in (0, 1))
        if wind is not None:  # It contradicts boiling only if that is always 1.
            lows["wind"] = highs.pop("wind")
        if exposure is not None:  # So does an exposure.
            lows["exposure"] = highs.pop("exposure")
            require_within("exposure", self.ranges["exposure"][0], 0, 1)
        if "sharpen_radius" in lows and "sharpen" in lows:  # It is unused only if that is always 0.
            require_within("sharpen", lows["sharpen"], 0)
            lows["sharpen"] = highs["sharpen"]
        for values in lows, highs:
            self._settings(values, direction=0)

    def forward(
        self,
        images: Tensor,
        generator: torch.Generator | None = None,
        strength: Tensor | None = None,
        *,
        seed: int | None = None,
    ) -> Tensor:
        return self.draw(images, generator, strength, seed=seed)(images)

    def draw(
        self,
        like: Tensor,
        generator: torch.Generator | None = None,
        strength: Tensor | None = None,
        *,
        seed: int | None = None,
    ) -> Draw:
        """Turbulence for a batch of that shape, on that device.

        `strength` scales D/r0 by 0 to 1 at each pixel: (H, W), or (N, H, W) for a map each. A `seed` gives the same
        draw in any DataLoader worker and epoch, which a generator doesn't.
        """
        if not isinstance(like, Tensor) or like.ndim - self.video not in (3, 4) or like.numel() == 0:
            layout = "([N,] T, C, H, W)" if self.video else "([N,] C, H, W), or with video=True ([N,] T, C, H, W)"
            raise InputError(f"images must be a tensor of {layout}, and not empty; got {_shape_or_type(like)}")
        leading, size = tuple(like.shape[:-3]), (like.shape[-2], like.shape[-1])
        frames = leading[-1] if self.video else 1
        count, random = math.prod(leading) // frames, self._random(generator, seed)
        samples = []
        for share in _maps(strength, count, size):
            values = {name: random.uniform(*ends) for name, ends in self.ranges.items()}
            settings = self._settings(values, random.uniform(0, 2 * math.pi))
            if share is not None:
                settings = replace(settings, d_over_r0=values["d_over_r0"] * share)
            samples.append(Distortions(settings, size, int(random.integers(2**63)), like.device).next(frames))
        return Draw(tuple(samples), leading)

    def extra_repr(self) -> str:
        camera = {"camera": self.camera} if self.camera else {}
        return ", ".join(f"{name}={value!r}" for name, value in (self.ranges | self.switches | camera).items())

    def __getstate__(self) -> dict[str, Any]:
        """A generator's state goes as bytes. As a tensor, it would be freed before a spawned worker could read it."""
        return super().__getstate__() | {"generator": pickle.dumps(self.generator)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"camera": None} | state | {"generator": pickle.loads(state["generator"])})

    def _settings(self, values: dict[str, Any], direction: float) -> SimulationSettings:
        if "wind" in values:
            values = values | {"wind": (values["wind"] * math.cos(direction), values["wind"] * math.sin(direction))}
        steps = {name: value for name, value in values.items() if name in _STEPS}
        air = {name: value for name, value in values.items() if name not in steps}
        return SimulationSettings(**air, **self.switches, camera=self.camera and replace(self.camera, **steps))

    def _random(self, generator: torch.Generator | None, seed: int | None) -> np.random.Generator:
        if seed is not None:
            if generator is not None:
                raise InputError("generator and seed contradict: give one")
            return np.random.default_rng(require_seed(seed))
        generator = next(each for each in (generator, self.generator, torch.default_generator) if each is not None)
        if not isinstance(generator, torch.Generator):
            raise InputError(f"generator must be a torch.Generator, got {generator!r}; a call takes a number as seed=")
        drawn, worker = int(torch.randint(2**62, (), generator=generator, device=generator.device)), get_worker_info()
        # A DataLoader seeds each worker's global generator. Of any other, each gets the same copy in every epoch.
        is_copy = generator is not torch.default_generator
        return np.random.default_rng([drawn, worker.seed] if worker and is_copy else [drawn])


def _shape_or_type(value: object) -> tuple[int, ...] | str:
    return tuple(value.shape) if isinstance(value, Tensor) else type(value).__name__


def _range(name: str, value: Any) -> tuple[float, float]:
    ends = [require_number(name, end) for end in (value if isinstance(value, tuple | list) else (value, value))]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"{name} must be a number or a range (low, high), got {value}")
    return ends[0], ends[1]


def _camera_and_ranges(
    given: Camera | Mapping[str, Any] | None,
) -> tuple[Camera | None, dict[str, tuple[float, float]]]:
    """The steps that are fixed, and the ranges of the others."""
    if not isinstance(given, Mapping):
        return given, {}
    if unknown := [name for name in given if name not in _STEPS]:
        raise InputError(f"a camera has no {unknown[0]!r}; its steps are {', '.join(_STEPS)}")
    ranged = [name for name, value in given.items() if isinstance(value, tuple | list)]
    if fixed := [name for name in ranged if name in ("resize", "bayer", "codec")]:
        raise InputError(f"{fixed[0]} must be one value for the whole batch, got {given[fixed[0]]}")
    camera = Camera(**{name: value for name, value in given.items() if name not in ranged})
    return camera, {name: _range(name, given[name]) for name in ranged}


def _maps(strength: Tensor | None, count: int, size: tuple[int, int]) -> Sequence[Tensor | None]:
    if strength is None:
        return [None] * count
    if _shape_or_type(strength) not in (size, (count, *size)):
        raise InputError(f"strength must be a tensor of {size} or {(count, *size)}, got {_shape_or_type(strength)}")
    for extreme in strength.detach().float().aminmax():
        require_within("strength", extreme.item(), 0, 1)
    return strength.float().expand(count, *size).unbind()
