"""Clips whose frames carry their own number, and a check that a conversion kept them.

Each frame shows its index as a bar code; the sound is a steady hum with a tick every second.
`check` finds lost, repeated or misplaced frames, gaps in the sound, and drift between the two,
in every video rendition of a file or playlist.
"""

import array
import itertools
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

BITS = 16
SAMPLE_RATE = 8000
WINDOW = 40  # samples: 5 ms, one period of the hum
MAX_DRIFT = 0.045  # seconds: about where viewers begin to notice

X264 = ["-c:v", "libx264", "-preset", "superfast", "-crf", "20", "-pix_fmt", "yuv420p"]
PCM = ["-c:a", "pcm_s16le"]
AAC = ["-c:a", "aac"]
# Several kinds use 4:2:2, 10 bits or another codec so that a remux can't stand in for an encode.
X264_422 = [*X264[:-1], "yuv422p"]
UNEVEN = "select='not(between(t,3.3,5.9))*if(between(t,8,11),not(mod(n,3)),1)'"

# kind: (file name, frame rate, extra video filter, output options)
KINDS: dict[str, tuple[str, str, str, list[str]]] = {
    "web-ready": ("web-ready.mp4", "30", "null", [*X264, "-crf", "36", "-g", "60", *AAC]),
    "ntsc": ("ntsc.mov", "30000/1001", "null", [*X264_422, "-g", "47", *PCM]),
    "film": ("film.mkv", "24000/1001", "null", [*X264_422, "-g", "250", "-c:a", "flac"]),
    "one-keyframe": (
        "one-keyframe.mp4", "25", "null", [*X264_422, "-g", "99999", "-sc_threshold", "0", *AAC],
    ),
    "open-gop": (
        "open-gop.mp4", "30", "null", [*X264_422, "-x264-params", "open-gop=1:keyint=50", *AAC],
    ),
    "uneven": ("uneven.mp4", "30", UNEVEN, [*X264_422, "-fps_mode", "vfr", "-g", "90", *AAC]),
    "broadcast": (
        "broadcast.ts", "25", "null",
        ["-c:v", "mpeg2video", "-q:v", "3", "-bf", "2", "-g", "15", "-c:a", "mp2",
         "-output_ts_offset", "4000"],
    ),
    "late-picture": (
        "late-picture.mkv", "30", "trim=start=0.7", [*X264_422, "-fps_mode", "vfr", *PCM],
    ),
    "recorder": (
        "recorder.webm", "30", "null",
        ["-c:v", "libvpx", "-deadline", "realtime", "-cpu-used", "8", "-b:v", "2M", "-g", "100",
         "-c:a", "libopus", "-live", "1"],
    ),
    "camcorder": (
        "camcorder.avi", "25", "null", ["-c:v", "mpeg4", "-q:v", "3", "-bf", "2", "-g", "40", *PCM],
    ),
}  # fmt: skip


def make(folder: Path, kind: str, seconds: int, width: int = 320) -> Path:
    name, rate, video_filter, options = KINDS[kind]
    height = width * 9 // 32 * 2
    picture = (
        f"color=s={BITS}x2:r={rate}:d={seconds},format=gray,"
        f"geq=lum='255*mod(floor(N/pow(2,X)),2)',scale={width}:{height // 6}:flags=neighbor[code];"
        f"testsrc2=s={width}x{height}:r={rate}:d={seconds}[scene];"
        "[scene][code]overlay=shortest=1,setsar=1,format=yuv420p[out0]"
    )
    sound = (
        "aevalsrc='0.1*sin(2*PI*200*t)+0.7*sin(2*PI*1000*t)*between(mod(t,1),0.5,0.53)'"
        f":s=48000:d={seconds}"
    )
    subprocess.run(
        ["ffmpeg", "-v", "error", "-y", "-f", "lavfi", "-i", picture, "-f", "lavfi", "-i", sound,
         "-vf", video_filter, *options, str(folder / name)],
        check=True,
    )  # fmt: skip
    return folder / name


def read(media: str, stream: int) -> tuple[list[tuple[int, float]], list[int]]:
    """Return each frame's (number, time), and the sound's peak level per window."""
    picture = f"crop=iw:ih/12:0:ih/24,scale={BITS * 3}:1:flags=area,format=gray,showinfo"
    sound = "aresample=async=1:min_hard_comp=0.01:first_pts=0"
    with tempfile.TemporaryDirectory() as scratch:
        codes, samples = Path(scratch, "codes"), Path(scratch, "samples")
        log = subprocess.run(
            ["ffmpeg", "-nostdin", "-nostats", "-i", media,
             "-map", f"0:v:{stream}", "-vf", picture, "-fps_mode", "passthrough",
             "-f", "rawvideo", str(codes),
             "-map", "0:a:0", "-af", sound, "-ac", "1", "-ar", str(SAMPLE_RATE),
             "-f", "s16le", str(samples)],
            capture_output=True, text=True, errors="replace", check=True,
        ).stderr  # fmt: skip
        bars, pcm = codes.read_bytes()[1::3], array.array("h", samples.read_bytes())
    numbers = [
        sum((level > 127) << bit for bit, level in enumerate(bars[at : at + BITS]))
        for at in range(0, len(bars), BITS)
    ]
    times = [float(time) for time in re.findall(r"pts_time:(\S+)", log)]
    peaks = [max(map(abs, pcm[at : at + WINDOW])) for at in range(0, len(pcm), WINDOW)]
    return list(zip(numbers, times, strict=True)), peaks


read_source = cache(read)  # Each is compared many times.


def ticks(peaks: list[int]) -> list[float]:
    threshold = max(peaks) / 2
    loud = [at * WINDOW / SAMPLE_RATE for at, peak in enumerate(peaks) if peak > threshold]
    return [now for before, now in itertools.pairwise([-1.0, *loud]) if now - before > 0.2]


def faults(source: str, output: str, stream: int) -> list[str]:
    (wanted, wanted_peaks), (got, got_peaks) = read_source(source, 0), read(output, stream)
    wanted_at = dict(wanted)
    shown = [next(run) for _, run in itertools.groupby(got, key=lambda frame: frame[0])]
    found = []
    if [number for number, _ in shown] != list(wanted_at):
        lost = sorted(wanted_at.keys() - dict(got).keys())
        found.append(f"frames lost or out of order (lost: {len(lost)}, first {lost[:5]})")
    # A repeat may hold the first picture, or fill a pause that the source has too.
    step = min(after[1] - before[1] for before, after in itertools.pairwise(wanted))
    gaps = [(a[0], b[0]) for a, b in itertools.pairwise(wanted) if b[1] - a[1] > 1.5 * step]
    pauses = set(itertools.chain(*gaps))
    repeats = {a[0] for a, b in itertools.pairwise(got) if a[0] == b[0]} - pauses - {wanted[0][0]}
    if repeats:
        found.append(f"frames repeated: {sorted(repeats)[:5]}")

    wanted_ticks, got_ticks = ticks(wanted_peaks), ticks(got_peaks)
    if len(wanted_ticks) != len(got_ticks):
        return [*found, f"{len(got_ticks)} ticks for {len(wanted_ticks)}"]
    first, last = (int(time * SAMPLE_RATE / WINDOW) for time in (got_ticks[0], got_ticks[-1]))
    if silent := [at for at in range(first, last) if got_peaks[at] < max(got_peaks) / 40]:
        found.append(f"gap in the sound at {silent[0] * WINDOW / SAMPLE_RATE:.2f} s")

    def drift(number: int, time: float) -> float:
        near = min(range(len(got_ticks)), key=lambda i: abs(wanted_ticks[i] - wanted_at[number]))
        return abs((time - got_ticks[near]) - (wanted_at[number] - wanted_ticks[near]))

    worst = max((drift(*frame) for frame in shown[1:] if frame[0] in wanted_at), default=0.0)
    if worst > MAX_DRIFT:
        found.append(f"picture and sound drift {worst * 1000:.0f} ms apart")
    return found


def number_in(image) -> int:
    """Of the frame that a thumbnail shows."""
    grey = image.convert("L")
    places = ((int((bit + 0.5) * grey.width / BITS), grey.height // 12) for bit in range(BITS))
    return sum((grey.getpixel(place) > 127) << bit for bit, place in enumerate(places))


def check_part(source, output, start, end) -> list[str]:
    """Of an output that should have the source's frames and sound between two times."""
    (frames, source_peaks), (got, peaks) = read_source(str(source), 0), read(output, 0)
    wanted = [(number, time) for number, time in frames if start <= time + 0.001 < end]
    if [number for number, _ in got] != [number for number, _ in wanted]:
        return [f"frames {got[0][0]} to {got[-1][0]} for {wanted[0][0]} to {wanted[-1][0]}"]
    found, offset = [], wanted[0][1] - got[0][1]
    heard = [time + offset for time in ticks(peaks)]
    for tick in (tick for tick in ticks(source_peaks) if start + 0.05 < tick < end - 0.05):
        if min(abs(tick - other) for other in heard) > 0.012:
            found.append(f"the tick at {tick:.2f} s is out of sync")
    return found + [f"a click at {time:.3f} s" for time in _clicks(output, wanted[0][1])]


def _clicks(output, start) -> list[float]:
    """The hum has nothing above 3 kHz, so between the ticks whatever is heard there is a click."""
    options = "-vn -af apad=pad_dur=0.1,highpass=3000,highpass=3000 -ac 1 -ar 48000 -f s16le -"
    command = ["ffmpeg", "-v", "error", "-i", output, *options.split()]
    samples = array.array("h", subprocess.check_output(command))
    loud = (at / 48000 for at, level in enumerate(samples) if abs(level) > 120)
    return [time for time in loud if not 0.43 < (start + time) % 1 < 0.6][:1]


def check(source, output) -> list[str]:
    source, output = str(source), str(output)
    listing = subprocess.run(
        ["ffprobe", "-v", "error", "-select_streams", "v", "-show_entries", "stream=index",
         "-of", "csv=p=0", output],
        capture_output=True, text=True, check=True,
    ).stdout  # fmt: skip
    renditions = len(set(listing.split()))
    if not renditions:
        return ["no video"]
    return [
        f"rendition {stream}: {fault}"
        for stream in range(renditions)
        for fault in faults(source, output, stream)
    ]
