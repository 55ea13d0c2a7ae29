"""Make small clips, and look at what became of them."""

import json
import re
import shlex
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urljoin

import requests
from PIL import Image

X264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p"


def ffmpeg(options, *last, program="ffmpeg", level="error"):
    command = [program, "-v", level, "-nostdin", "-y", *shlex.split(options), *map(str, last)]
    done = subprocess.run(command, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done


def pattern(size="160x90", rate=25, seconds=1):
    return f"-f lavfi -i testsrc2=s={size}:r={rate}:d={seconds}"


def tone(seconds=1, hertz=440):
    return f"-f lavfi -i sine=f={hertz}:d={seconds}:r=48000"


def probe(media, *options):
    command = [
        "ffprobe",
        "-v",
        "error",
        "-count_packets",
        "-show_streams",
        "-show_format",
        "-of",
        "json",
    ]
    return json.loads(subprocess.check_output([*command, *options, str(media)]))


def tracks(media, kind):
    return [stream for stream in probe(media)["streams"] if stream["codec_type"] == kind]


def packets(content):
    """The checksum and time of each video and audio packet in a file's bytes, track by track."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        found = probe(file.name, "-show_packets", "-show_data_hash", "md5")["packets"]
    found = (each for each in found if each["codec_type"] in ("video", "audio"))
    in_order = sorted(found, key=lambda each: each["stream_index"])
    return [(each["data_hash"], float(each["pts_time"])) for each in in_order]


def frame(media, seconds=0.0, size=(160, 90)):
    options = f"-i '{media}' -ss {seconds} -frames:v 1 -s {size[0]}x{size[1]} -pix_fmt rgb24 -f rawvideo -"
    return Image.frombytes("RGB", size, ffmpeg(options).stdout)


def near(colour, wanted, tolerance=10):
    return all(abs(a - b) <= tolerance for a, b in zip(colour, wanted, strict=True))


def loudness(media):
    log = ffmpeg(f"-i {media} -af ebur128 -f null -", level="info").stderr.decode()
    return float(re.findall(r"I:\s+(\S+) LUFS", log)[-1])


def fetch(url):
    response = requests.get(url, timeout=60)
    assert response.ok, (url, response.text)
    return response


def listed(playlist_url):
    """The URLs that a playlist names on lines of their own."""
    lines = fetch(playlist_url).text.splitlines()
    return [urljoin(playlist_url, line) for line in lines if line and not line.startswith("#")]


def first_segment(master_url):
    return listed(listed(master_url)[0])[0]


def output_url(video, name):
    [url] = [output["url"] for output in video["outputs"] if output["name"] == name]
    return url


def playlists(master_url):
    """The URLs of its rungs' playlists, and then of its sounds'."""
    sounds = re.findall(r'TYPE=AUDIO.*URI="(.+?)"', fetch(master_url).text)
    return [*listed(master_url), *(urljoin(master_url, name) for name in sounds)]
