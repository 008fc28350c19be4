"""FFmpeg's filters, each run afresh so that a frame's result does not depend on where reading began."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av import VideoFrame


def deinterlace(before: "VideoFrame | None", frame: "VideoFrame", after: "VideoFrame | None") -> "VideoFrame":
    """The frame at the time of its first field. The other field's lines are kept only where nothing moves."""
    before, after = (each if each and _form(each) == _form(frame) else None for each in (before, after))
    # With one neighbour missing, the other stands for both: a frame beside itself would seem not to move.
    return _filter([before or after or frame, frame, after or before or frame], "bwdif", "mode=send_frame")


def _form(frame: "VideoFrame") -> str:
    size = f"video_size={frame.width}x{frame.height}"
    return f"{size}:pix_fmt={frame.format.name}:colorspace={frame.colorspace}:range={frame.color_range}"


def _filter(frames: list["VideoFrame"], name: str, arguments: str) -> "VideoFrame":
    """What the filter makes of the middle frame."""
    from av.filter import Graph

    graph = Graph()
    source = graph.add("buffer", f"{_form(frames[0])}:time_base=1")
    graph.link_nodes(source, graph.add(name, arguments), graph.add("buffersink")).configure()
    for frame in frames:
        graph.vpush(frame)
    return [graph.vpull() for _ in range(len(frames) // 2 + 1)][-1]
