"""Endless drawn scenes to train on, so that no photograph, and no picture that we test on, enters a weight."""

import string

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Picture = NDArray[np.float32]
OVERSAMPLING = 2
MOST_SHAPES = 4000


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def texture(random: Generator, size: int) -> Picture:
    """Power-law noise of unit variance, sometimes streaky, sometimes blotchy."""
    fy, fx = np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)
    angle, squeeze = random.uniform(0, np.pi), log_uniform(random, 1, 8) if random.random() < 0.4 else 1
    along, across = fx * np.cos(angle) + fy * np.sin(angle), fy * np.cos(angle) - fx * np.sin(angle)
    gain = (np.hypot(along * squeeze, across) + log_uniform(random, 0.003, 0.08)) ** -random.uniform(0.8, 2.2)
    field = np.fft.irfft2(np.fft.rfft2(random.standard_normal((size, size), np.float32)) * gain, (size, size))
    field = (field - field.mean()) / field.std()
    if random.random() < 0.3:
        field = np.tanh(3 * (field - random.normal(0, 0.7)))
    return field.astype(np.float32)


def letters(random: Generator, count: int) -> str:
    return "".join(random.choice(list(string.ascii_letters + string.digits + " " * 8), count))


def write_page(random: Generator, labels: NDArray[np.uint16]) -> None:
    """Replace everything with lines of text."""
    mask, scale, font = np.zeros(labels.shape, np.uint8), log_uniform(random, 0.7, 2.5), int(random.integers(5))
    weight = int(1 + scale * random.uniform(0, 2))
    for line in range(0, len(labels) + 30, int(scale * random.uniform(26, 45))):
        cv2.putText(mask, letters(random, len(labels) // 6), (-5, line), font, scale, 255, weight)
    labels[:] = mask > 127


def draw_shape(
    random: Generator, labels: NDArray[np.uint16], label: int, radius: float, angle: float, kind: int, inset: float = 0
) -> None:
    centre = len(labels) * random.uniform(inset, 1 - inset, 2)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])

    def fill(points: NDArray[np.float64]) -> None:
        cv2.fillPoly(labels, [(16 * (points @ turn + centre)).astype(np.int32)], label, shift=4)

    if kind == 0:  # a rounded blob or a ragged one
        around = np.linspace(0, 2 * np.pi, 48, endpoint=False)
        waves = np.arange(2, 12)[:, None]
        ragged = random.uniform(0, 0.5) * (
            random.normal(size=(10, 1)) / waves * np.cos(waves * around + random.uniform(0, 7, (10, 1)))
        ).sum(0)
        fill(radius * np.exp(ragged)[:, None] * np.stack([np.cos(around), np.sin(around) * random.uniform(0.4, 1)], 1))
    elif kind == 1:
        fill(square * radius * random.uniform(0.25, 1, 2))
    elif kind == 2:
        fill(random.normal(0, radius, (3, 2)))
    elif kind == 3:  # a wire or a road marking
        fill(square * [3 * radius, log_uniform(random, 0.2, 4)])
    elif kind == 4:  # bars, or rows of windows
        period, duty = log_uniform(random, 5, 30), random.uniform(0.15, 0.6)
        count, rows = int(np.clip(2 * radius / period, 2, 14)), random.choice([1, 1, 2, 4])
        for row, column in np.ndindex(rows, count):
            fill(
                square * [period * duty / 2, radius / rows * 0.6]
                + [period * (column - count / 2), 2 * radius / rows * row]
            )
    else:
        word = letters(random, random.integers(2, 16))
        mask, scale = np.zeros(labels.shape, np.uint8), min(0.5 + radius / 25, 3)
        origin = (int(centre[0] - len(labels) / 4), int(centre[1]))
        cv2.putText(mask, word, origin, int(random.integers(5)), scale, 255, int(1 + scale * random.uniform(0, 2.5)))
        labels[mask > 127] = label


def draw_scene(random: Generator, size: int) -> Picture:
    """Shaded, textured shapes of every size that hide one another: (size, size, 3) in [0, 1]."""
    full = size * OVERSAMPLING
    printed = random.random() < 0.2  # ink on paper
    lonely = random.random() < 0.12  # a few things against a plain sky
    count = int(min(log_uniform(random, 10, 120 if printed else 600) * (size / 128) ** 2, MOST_SHAPES))
    smallest, kinds = (
        log_uniform(random, 3, 20),
        random.dirichlet([0.3, 0.5, 0.1, 0.3, 1, 1] if printed else [1.5, 1.5, 0.4, 0.4, 0.15, 0.08]),
    )
    radii = np.minimum(
        smallest * random.uniform(1e-4, 1, count) ** -random.uniform(0.5, 0.9), full / (6 if printed else 2)
    )
    radii = radii[np.argsort(-radii * np.exp(random.normal(0, 0.7, count)))]
    heading, disorder = random.choice([0, random.uniform(0, np.pi)]), random.choice([0, 0.05, 2])
    labels = np.zeros((full, full), np.uint16)
    for label, radius in enumerate(radii, 1):
        angle = heading + random.integers(2) * np.pi / 2 + random.normal(0, disorder)
        draw_shape(random, labels, label, radius, angle, random.choice(6, p=kinds))

    if printed and random.random() < 0.5:
        write_page(random, labels)
    if lonely:
        outlines = np.zeros_like(labels)
        for _ in range(random.integers(1, 4)):
            draw_shape(random, outlines, 1, full * random.uniform(0.15, 0.5), heading, random.integers(2), inset=0.3)
        labels = np.maximum(labels, 1) * outlines

    shapes = count + 1
    tone = random.laplace(0, random.uniform(0.1, 0.3), shapes) * random.random(shapes) ** random.uniform(0, 1.5)
    if printed:
        tone = np.where(np.arange(shapes) > 0, -1, 1) * random.uniform(0.15, 0.4) * random.choice([1, 1, 1, -1])
    tints = random.normal(0, log_uniform(random, 0.03, 0.3), (6, 3)) * [1, 0.5, 1]
    tint = tints[random.integers(6, size=shapes)] * random.uniform(0.3, 1.2, (shapes, 1)) + random.normal(
        0, 0.02, (shapes, 3)
    )
    roughness = log_uniform(random, 0.01, 0.1) * np.exp(random.normal(0, 0.8, shapes)) * (0.1 if printed else 1)
    roughness[0] *= 0.03 if lonely else 1
    textures = np.stack([texture(random, full) for _ in range(4)])
    grain = np.take_along_axis(textures[:3], random.integers(3, size=shapes)[labels][None], 0)[0]
    shading = (
        cv2.GaussianBlur(textures[3], (0, 0), log_uniform(random, 2, 10))
        * random.normal(0, 0.03 if printed else 0.08, shapes)[labels]
    )
    grey = (random.uniform(0.35, 0.6) + tone[labels] + roughness[labels] * grain + shading).clip(0.02, None)
    scene = (grey[..., None] * (1 + tint[labels])).astype(np.float32)
    scene += textures[3][..., None] * random.normal(0, 0.006, 3).astype(np.float32)

    if random.random() < 0.4:  # soft shadows, or parts out of focus
        share = (cv2.GaussianBlur(textures[0], (0, 0), 12)[..., None] * 6).clip(0, 1)
        scene += share * (cv2.GaussianBlur(scene, (0, 0), log_uniform(random, 1, 5)) - scene)
    scene = cv2.GaussianBlur(scene, (0, 0), random.uniform(0.3, 1.3))
    scene = cv2.resize(scene, (size, size), interpolation=cv2.INTER_AREA)
    scene += random.uniform(0, 0.8) ** 2 * (scene - cv2.GaussianBlur(scene, (0, 0), 1))
    return scene.clip(0, 1)
