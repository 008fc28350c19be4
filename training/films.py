"""Drawn scenes that move: cameras that pan, zoom and shake, things that sway, walk and drive, and near fences."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from training.scenes import Picture, draw_scene, draw_shape, log_uniform
from turbkern import warp
from turbulence.signal.filters import smooth

Painter = Callable[[Generator, int], Picture]
CAMERAS = {"still": 0.38, "pan": 0.18, "hand": 0.23, "walk": 0.17, "shake": 0.04}


class Film:
    """`count` frames of `size` x `size`."""

    def __init__(self, random: Generator, size: int, count: int, paint: Painter = draw_scene) -> None:
        self.random, self.size, self.count, self.paint = random, size, count, paint
        self.parallax = 0.0
        self.time = np.arange(count) - count / 2
        axis = torch.arange(size, dtype=torch.float32)
        self.grid = torch.stack(torch.meshgrid(axis, axis, indexing="xy"))

    def sometimes(self, chance: float) -> bool:
        return self.random.random() < chance

    def picture(self, size: int) -> Tensor:
        return torch.from_numpy(self.paint(self.random, size)).permute(2, 0, 1).contiguous()

    def wander(self, span: float, speed: float, axes: int = 2) -> np.ndarray:
        """A path (count, axes) whose velocity changes over `span` frames, with that rms."""
        white = self.random.normal(size=(self.count + 120, axes))
        velocity = gaussian_filter1d(white, span, axis=0)[60:-60] * speed * (2 * np.pi**0.5 * span) ** 0.5
        path = velocity.cumsum(0)
        return path - path[self.count // 2]

    def camera(self) -> np.ndarray:
        """x, y, log zoom and roll: (count, 4)."""
        random, path = self.random, np.zeros((self.count, 4))
        kind = random.choice(list(CAMERAS), p=list(CAMERAS.values()))
        if kind == "pan":
            path[:, :2] = self.time[:, None] * random.normal(0, log_uniform(random, 0.1, 4), 2)
            path[:, 1] *= self.sometimes(0.5)  # on a tripod it is often level
        if kind == "hand":
            span, speed = log_uniform(random, 1, 12), log_uniform(random, 0.3, 14)
            path[:, :2] = self.wander(span, speed) + self.wander(random.uniform(0.5, 2), speed * random.uniform(0, 0.3))
            path[:, 2:] = self.wander(2 * span, min(speed * log_uniform(random, 2e-4, 5e-3), 0.03))
        if kind == "walk":  # fast and unsteady, past things at different depths
            span, speed = log_uniform(random, 2, 10), log_uniform(random, 2, 12)
            path[:, :2] = self.wander(span, speed) + self.wander(
                random.uniform(0.6, 1.5), speed * random.uniform(0.05, 0.4)
            )
            path[:, 2:] = self.wander(span, speed * log_uniform(random, 5e-4, 3e-3)) + self.wander(1, speed * 3e-4)
            self.parallax = random.uniform(0.05, 0.4)
        if kind == "shake" or (kind == "pan" and self.sometimes(0.15)):
            # Less shake than this can't be told from tilt, and nobody misses it.
            path[:, :2] += random.normal(0, log_uniform(random, 5, 12), (self.count, 2))
        return path

    def sway(self, rms: float, reach: float, span: float) -> Tensor:
        """A flow that is smooth over `reach` pixels and `span` frames."""
        coarse = -(-self.size // 4)
        shapes = smooth(torch.from_numpy(self.random.normal(size=(3, 2, coarse, coarse))).float(), reach / 4)
        shapes = torch.nn.functional.interpolate(shapes / shapes.std(), self.size, mode="bicubic")
        amounts = torch.from_numpy(self.wander(span, rms / span / 2, 3)).float()
        return torch.tensordot(amounts.clamp(-2 * rms, 2 * rms), shapes, dims=1)

    def place(self, layer: Tensor, path: np.ndarray, bend: Tensor | float, padding: str) -> Tensor:
        """A (C, h, w) layer in every frame, with its middle at `path` from the frame's."""
        moves = torch.from_numpy(path).float()[..., None, None]
        x, y = (self.grid - self.size / 2 - moves[:, :2]).unbind(1)
        at = torch.complex(x, y) * torch.exp(torch.complex(-moves[:, 2], moves[:, 3]))
        at = torch.stack([at.real, at.imag], 1) + layer.shape[-1] / 2
        if isinstance(bend, Tensor):  # it travels with the layer
            at = at + warp(bend, at - self.grid + (self.size - layer.shape[-1]) / 2, mode="bilinear")
        return warp(layer[None], at - self.grid, padding_mode=padding)

    def outline(self, fence: bool) -> Tensor:
        random, labels = self.random, np.zeros((2 * self.size, 2 * self.size), np.uint16)
        radius = log_uniform(random, 6, 0.8 * self.size)
        for _ in range(random.integers(3, 12) if fence else random.integers(1, 4)):
            kind, inset = (3, 0) if fence else (random.choice([0, 0, 1, 2]), 0.5 - 0.35 * radius / self.size)
            draw_shape(random, labels, 1, self.size if fence else radius, random.uniform(0, np.pi), kind, inset)
        mask = labels.astype(np.float32)
        mask = cv2.dilate(mask, np.ones((random.integers(2, 9),) * 2)) if fence else mask
        return torch.from_numpy(cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))[None]

    def mover(self, camera: np.ndarray, skin: Tensor) -> Tensor:
        """Colours and opacity in every frame: (count, 4, size, size)."""
        random, fence = self.random, self.sometimes(0.3 if self.parallax else 0.08)
        near = fence or self.sometimes(0.7 if self.parallax else 0.15)
        skin = skin.roll(tuple(random.integers(self.size, size=2)), (1, 2)) * random.uniform(0.25, 1)
        tone = random.uniform(0.05, 0.85) * (1 + random.normal(0, 0.2, (3, 1, 1)))
        skin = (skin - skin.mean((1, 2), keepdim=True) + torch.from_numpy(tone).float()).clamp(0, 1)
        speed, path = log_uniform(random, 0.1, 7), camera * (random.uniform(1.1, 2) if near else 1)
        if self.sometimes(0.1):  # the camera follows it
            path = camera * [0, 0, 1, 1]
            speed /= 5
        path[:, :2] += random.uniform(-0.4, 0.4, 2) * self.size
        if not fence:
            path[:, :2] += self.wander(log_uniform(random, 3, 30), speed)
            path[:, 2:] += self.wander(15, log_uniform(random, 1e-3, 0.015)) * self.sometimes(0.4)
        limbs = self.sway(log_uniform(random, 0.5, 5), log_uniform(random, 4, 20), log_uniform(random, 0.8, 6))
        bend = limbs if not fence and self.sometimes(0.55) else 0
        return self.place(torch.cat([skin, self.outline(fence)]), path, bend, "zeros").clamp(0, 1)

    def frames(self) -> Tensor:
        """(count, 3, size, size) in [0, 1]."""
        random, camera = self.random, self.camera()
        camera[:, :2] += 0.5 * self.sometimes(0.5)
        bend: Tensor | float = 0
        if self.sometimes(0.22):
            where = smooth(torch.from_numpy(random.normal(size=(self.size, self.size))).float(), 20)
            bend = self.sway(log_uniform(random, 1, 8), log_uniform(random, 8, 40), log_uniform(random, 2, 15))
            bend = bend * (where / where.std() + random.uniform(-0.5, 1.5)).clamp(0, 1)
        if self.parallax:
            depth = smooth(torch.from_numpy(random.normal(size=(self.size, self.size))).float(), 30)
            depth = self.parallax * (depth - depth.mean()) / depth.std()
            bend = bend + depth * 20 * torch.from_numpy(np.tanh(camera[:, :2, None, None] / 40)).float()
        frames = self.place(self.picture(self.size + 32), camera, bend, "reflection")
        movers = random.choice(6, p=[0.18, 0.3, 0.2, 0.14, 0.1, 0.08])
        skin = self.picture(self.size) if movers else frames[0]
        for _ in range(movers):
            layer = self.mover(camera.copy(), skin)
            frames = frames.lerp(layer[:, :3], layer[:, 3:])
        if self.sometimes(0.12):  # a cloud, or a lamp
            change = self.sway(log_uniform(random, 0.02, 0.3), log_uniform(random, 10, 80), log_uniform(random, 2, 15))
            frames = frames * change[:, :1].exp()
        if self.sometimes(0.02):  # a cut that went unnoticed
            cut = int(random.integers(self.count))
            frames[cut:] = frames[cut:].rot90(1, (2, 3)).clone()
        return frames.clamp(0, 1)
