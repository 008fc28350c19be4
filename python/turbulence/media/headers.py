"""What a file's header promises.

FFmpeg reports neither the size of a picture that it refuses, nor that a JPEG, BMP, AVI or Matroska file stops early.
These functions read just those facts. They raise `struct.error` where the header itself is incomplete.
"""

import struct
from dataclasses import dataclass
from typing import BinaryIO

# JPEG's start-of-frame markers; the three gaps are tables and a reserved code (ITU-T T.81, table B.1).
_START_OF_FRAME = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START_OF_SCAN = 0xDA
_END_OF_IMAGE = b"\xff\xd9"


@dataclass(frozen=True)
class StillHeader:
    codec: str  # FFmpeg's name for the decoder
    width: int
    height: int
    complete: bool


def still_header(data: bytes) -> StillHeader | None:
    """The header of a PNG, BMP or JPEG file, or None for anything else."""
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        width, height = struct.unpack_from(">II", data, 16)
        return StillHeader("png", width, height, complete=data.rfind(b"IEND") > 0)
    if data.startswith(b"BM"):
        length, info_length = struct.unpack_from("<I8xI", data, 2)
        width, height = struct.unpack_from("<HH" if info_length == 12 else "<ii", data, 18)
        return StillHeader("bmp", width, abs(height), complete=len(data) >= length)
    if data.startswith(b"\xff\xd8"):
        return _jpeg_header(data)
    return None


def _jpeg_header(data: bytes) -> StillHeader:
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
