"""What a file's header promises.

FFmpeg reports neither the size of a picture that it refuses, nor that a JPEG, BMP, AVI or Matroska file stops early.
These functions read just those facts. They raise `struct.error` where the header itself is incomplete.
"""

import re
import struct
from dataclasses import dataclass
from mmap import mmap
from pathlib import Path
from typing import BinaryIO

from turbulence.media.formats import MAX_GIF_PIXELS, check_size

# JPEG's start-of-frame markers; the three gaps are tables and a reserved code (ITU-T T.81, table B.1).
_START_OF_FRAME = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA
_END_OF_IMAGE = b"\xff\xd9"
_GAP = rb"(?:\s|#[^\n]*\n)+"
_NETPBM = re.compile(rb"P([2356])" + 3 * (_GAP + rb"(\d{1,9})") + rb"\s")
_Y4M = re.compile(rb"YUV4MPEG2(?=.* W(\d+))(?=.* H(\d+))")


@dataclass(frozen=True)
class StillHeader:
    codec: str  # FFmpeg's name for the decoder
    width: int
    height: int
    complete: bool
    animated: bool = False


def still_header(data: bytes | mmap) -> StillHeader | None:
    """The header of a PNG, BMP, JPEG, WebP, PGM or PPM file, or None for anything else."""
    if data[:8] == b"\x89PNG\r\n\x1a\n":
        width, height = struct.unpack_from(">II", data, 16)
        control = data.find(b"\0\0\0\x08acTL", 0, data.find(b"IDAT"))
        animated = control > 0 and struct.unpack_from(">I", data, control + 8)[0] > 1
        return StillHeader("png", width, height, data.rfind(b"IEND") > 0, animated)
    if data[:2] == b"BM":
        length, info_length = struct.unpack_from("<I8xI", data, 2)
        width, height = struct.unpack_from("<HH" if info_length == 12 else "<ii", data, 18)
        return StillHeader("bmp", width, abs(height), complete=len(data) >= length)
    if data[:2] == b"\xff\xd8":
        return _jpeg_header(data)
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return _webp_header(data)
    if match := _NETPBM.match(data[:65536]):
        kind, width, height, white = map(int, match.groups())
        is_text, is_rgb = kind < 5, kind % 3 == 0
        end = match.end() + width * height * (3 if is_rgb else 1) * (2 if white > 255 and not is_text else 1)
        return StillHeader("ppm" if is_rgb else "pgm", width, height, len(data) >= end, data[end : end + 2] == data[:2])
    return None


def _jpeg_header(data: bytes | mmap) -> StillHeader:
    """Step from segment to segment, since an EXIF thumbnail has a size and an end marker of its own."""
    position, width, height = 2, 0, 0
    while True:
        prefix, marker, length = struct.unpack_from(">BBH", data, position)
        if prefix != 0xFF or marker == 0xFF:  # padding between segments
            position += 1
            continue
        if marker == _START_OF_SCAN:
            return StillHeader("mjpeg", width, height, complete=data.find(_END_OF_IMAGE, position) > 0)
        if marker in _START_OF_FRAME:
            height, width = struct.unpack_from(">HH", data, position + 5)
        position += 2 + length


def _webp_header(data: bytes | mmap) -> StillHeader:
    """RFC 9649. The first chunk is the extended header, or a lossless or a lossy picture."""
    length, kind, fields, more = struct.unpack_from("<4xI4x4s4xQH", data)
    if kind == b"VP8X":
        size = (fields >> 32 & 0xFFFFFF) + 1, (fields >> 56 | more << 8) + 1
    elif kind == b"VP8L":
        size = (fields >> 8 & 0x3FFF) + 1, (fields >> 22 & 0x3FFF) + 1
    else:
        size = fields >> 48 & 0x3FFF, more & 0x3FFF
    return StillHeader("webp", *size, len(data) >= length + 8, animated=kind == b"VP8X" and bool(fields & 2))


def check_canvas(path: Path, start: bytes) -> None:
    """The size that an animation or a Y4M file claims, which FFmpeg would draw, or refuse in the wrong words."""
    if start.startswith(b"GIF8") and len(start) >= 10:
        width, height = struct.unpack_from("<HH", start, 6)
        check_size(path, width, height, MAX_GIF_PIXELS)
    elif match := _Y4M.match(start):
        check_size(path, int(match[1]), int(match[2]))
    elif start[1:4] == b"PNG" or start[8:12] == b"WEBP":
        header = still_header(start)
        check_size(path, header.width if header else 0, header.height if header else 0)


def promised_length(file: BinaryIO) -> int:
    """The length in bytes that an AVI or Matroska file claims; 0 if it is neither, or was written as a stream."""
    if file.read(4) == b"\x1a\x45\xdf\xa3":  # an EBML header, then one Segment that holds all the rest
        file.seek(_ebml_size(file) + 4, 1)
        size = _ebml_size(file)
        return file.tell() + size if size else 0
    end = file.seek(0)
    while file.read(4) == b"RIFF":  # AVI starts a new chunk about every gigabyte
        (size,) = struct.unpack("<I", file.read(4))
        if size == 0xFFFFFFFF:
            return 0
        end = file.seek(size, 1)
    return end


def _ebml_size(file: BinaryIO) -> int:
    """A variable-length integer (RFC 8794): leading zeros count the bytes that follow. All ones is unknown, here 0."""
    (first,) = struct.unpack("B", file.read(1))
    following = 8 - first.bit_length()
    ones = (1 << 7 * (following + 1)) - 1
    size = int.from_bytes(bytes([first]) + file.read(following)) & ones
    return 0 if size == ones else size
