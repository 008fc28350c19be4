"""What long lenses are pointed at: landscapes, signs, planets, and towns at night."""

from pathlib import Path

import cv2
import matplotlib
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from training.photographs import cut_photograph
from training.scenes import Picture, draw_scene, letters, log_uniform, texture

_FONTS = [
    Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    for name in (
        *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSansMono-Bold"),
        *("DejaVuSerif", "DejaVuSerif-Bold", "STIXGeneralBol", "cmss10", "cmtt10"),
    )
]
_PHOTOGRAPHED = 0.35


def landscape(random: Generator, size: int) -> Picture:
    if random.random() < _PHOTOGRAPHED:
        return cut_photograph(random, size)
    return draw_scene(random, size)


def lettering(random: Generator, size: int, height: float, left: float, rows: list[float]) -> Picture:
    """The ink (size, size) of a word on each row."""
    page, font = Image.new("L", (size, size)), ImageFont.truetype(_FONTS[random.integers(len(_FONTS))], height)
    case = (str.lower, str.lower, str.upper, str)[random.integers(4)]
    for row in rows:
        word = case(letters(random, random.integers(3, 14)))
        ImageDraw.Draw(page).text((left + random.uniform(0, height), row), word, 255, font)
    return np.asarray(page, np.float32) / 255


def sign(random: Generator, size: int) -> Picture:
    """A board with words on it, before a landscape."""
    full, height = 2 * size, 2 * log_uniform(random, 7, 0.25 * size)
    left, top = full * random.uniform(-0.1, 0.3, 2)
    right, bottom = full * random.uniform(0.7, 1.1, 2)
    rows = np.arange(top + 0.4 * height, bottom - height, height * random.uniform(1.1, 2.2))
    board = cv2.rectangle(np.zeros((full, full), np.float32), (int(left), int(top)), (int(right), int(bottom)), 1, -1)
    ink = lettering(random, full, height, left + random.uniform(0.3, 1.5) * height, rows.tolist()) * board
    turn = cv2.getRotationMatrix2D((size, size), random.normal(0, 5) * random.integers(2), 1)
    layers = cv2.warpAffine(np.dstack([board, ink]), turn, (full, full), borderMode=cv2.BORDER_REFLECT)
    board, ink = np.split(cv2.resize(layers, (size, size), interpolation=cv2.INTER_AREA), 2, 2)
    light = random.uniform(0.45, 1)
    tones = np.array([light, light * random.uniform(0, 0.6)])[:: -1 if random.random() < 0.25 else 1]
    paper, letter = tones[:, None] * (1 + random.normal(0, log_uniform(random, 0.01, 0.2), (2, 3)))
    paper = paper * (1 + log_uniform(random, 0.003, 0.04) * texture(random, size)[..., None])
    behind = landscape(random, size) * random.uniform(0.3, 1)
    return (behind + board * (paper - behind) + ink * (letter - paper)).clip(0, 1).astype(np.float32)


def planet(random: Generator, size: int) -> Picture:
    """A disc on black, with belts or a landscape's detail, perhaps a phase, and moons."""
    radius = size * log_uniform(random, 0.1, 0.55)
    y, x = (np.indices((size, size)) - size * random.uniform(0.4, 0.6, (2, 1, 1))) / radius
    squared = x**2 + (y * random.uniform(1, 1.08)) ** 2
    disc = (radius * (1 - squared**0.5) + 0.5).clip(0, 1) * (1 - squared).clip(0.01) ** random.uniform(0, 0.3)
    if random.random() < 0.25:
        disc *= (random.uniform(2, 8) * (x + random.uniform(0, 0.8) * (1 - y**2).clip(0) ** 0.5)).clip(0, 1)
    surface = landscape(random, size)
    if random.random() < 0.4:
        surface = surface * 0.4 + 0.06 * texture(random, size)[:, :1, None] + 0.01 * texture(random, size)[..., None]
    surface = random.uniform(0.45, 0.8) + (surface - surface.mean()) * random.uniform(0.3, 1)
    picture = (disc[..., None] * surface).clip(0, 1) + lamps(random, size, random.integers(4), 1)
    return np.ascontiguousarray(np.rot90(picture, random.integers(4)), np.float32)


def lamps(random: Generator, size: int, count: int, brightest: float) -> Picture:
    """Points of light and lit windows, on black."""
    full, points = np.zeros((2 * size, 2 * size, 3), np.float32), random.random() < 0.5
    for y, x in random.integers(2 * size, size=(count, 2)):
        height, width = (int(log_uniform(random, 2, 5 if points else 14)) for _ in range(2))
        full[y : y + height, x : x + width] = log_uniform(random, 0.25, brightest) * random.uniform(0.6, 1, 3)
    return cv2.resize(cv2.GaussianBlur(full, (0, 0), 0.7), (size, size), interpolation=cv2.INTER_AREA)


def night(random: Generator, size: int) -> Picture:
    """Stars, or a dark landscape with lights, some of them beyond white."""
    ground = landscape(random, size) ** random.uniform(1.5, 3) * random.uniform(0.3, 1.2) * (random.random() < 0.85)
    lights = lamps(random, size, int(log_uniform(random, 3, 150)), log_uniform(random, 0.8, 2.5))
    return np.maximum(ground + random.uniform(0, 0.06), lights)


def draw_subject(random: Generator, size: int) -> Picture:
    """(size, size, 3), as a camera would encode it. 1 is white, which lights may exceed."""
    draw = random.choice([landscape, sign, planet, night], p=[0.67, 0.15, 0.07, 0.11])
    picture = draw(random, size)
    if draw is landscape and random.random() < 0.4:  # shade, or haze
        picture = picture ** log_uniform(random, 0.6, 2.2)
    return picture.astype(np.float32)
