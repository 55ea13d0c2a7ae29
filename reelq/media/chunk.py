"""The command that makes every rung of one chunk, and its thumbnails, from one decode."""

from pathlib import Path

from reelq.media import colour, encoders, ffmpeg, picture, thumbnails
from reelq.planning.chunks import Chunk
from reelq.planning.plan import Plan

THUMBNAILS = "thumbnails.rgb"
SCALER = "bicubic:param1=1"  # the sharper kernel: a player that scales up again softens it


def command(plan: Plan, chunk: Chunk, location: str | None, folder: Path) -> ffmpeg.Arguments:
    """Writes `<rung>.raw` for each rung. With no `location` the picture is black."""
    if location is None:
        inputs, graph = picture.blank_input(plan), picture.blank_graph(plan, chunk)
    else:
        inputs, graph = picture.source(plan, chunk, location, folder)
    # A little early, so that rounding cannot push a keyframe to the next frame.
    keyframes = ",".join(
        f"{max(0, plan.time_of(n - chunk.start - 0.4)):.6f}" for n in chunk.keyframes
    )
    outputs: ffmpeg.Arguments = []
    for number, rung in enumerate(plan.rungs):
        if rung.copied:
            options = _copy(plan, chunk)
        else:
            options = ["-map", f"[rung{number}]", "-fps_mode", "passthrough"]
            options += [*encoders.video(rung.encoding, chunk.threads), *colour.options(plan)]
            options += ["-force_key_frames", keyframes]
        outputs += [*options, *ffmpeg.NO_TAGS, *ffmpeg.FRAGMENTED, "-frag_duration", "4000000"]
        outputs += ["-video_track_timescale", str(plan.timescale), folder / f"{rung.name}.raw"]
    graph += (
        f"[from0];{_ladder(plan)};"
        f"[smallest]select='not(n)+not(mod(n+{chunk.start},{plan.thumbnail_stride}))',"
        f"{thumbnails.scaler(plan)}[thumbnails]"
    )
    outputs += ["-map", "[thumbnails]", "-fps_mode", "passthrough", "-f", "rawvideo"]
    return [*inputs, "-filter_complex", graph, *outputs, folder / THUMBNAILS]


def _ladder(plan: Plan) -> str:
    """Scaling from a rung above is cheaper than from the top, but a small step only blurs."""
    rungs, chains = plan.rungs, []
    parents = {
        n: max((above for above in range(n) if rungs[above].pixels > 2 * rung.pixels), default=0)
        for n, rung in enumerate(rungs)
        if n
    }
    for n, rung in enumerate(rungs):
        takers = [f"[from{child}]" for child, parent in parents.items() if parent == n]
        takers += [f"[rung{n}]"] * (not rung.copied) + ["[smallest]"] * (rung is rungs[-1])
        scale = f"scale={rung.width}:{rung.height}:flags={SCALER},setsar=1," * bool(n)
        chains.append(f"[from{n}]{scale}split={len(takers)}{''.join(takers)}")
    return ";".join(chains)


def _copy(plan: Plan, chunk: Chunk) -> list[str]:
    """The chunk's packets with some to spare at each end, since seeks and stops are not exact."""
    assert plan.picture
    end = plan.origin + plan.time_of(chunk.end) + 1
    return [
        "-map",
        f"0:{plan.picture.index}",
        "-c:v",
        "copy",
        "-tag:v",
        "avc1",
        "-to",
        f"{end:.3f}",
    ]
