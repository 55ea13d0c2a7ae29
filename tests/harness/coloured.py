"""A video whose every second has its own colour, subtitle and chapter, to see what was cut."""

import io
import re

from PIL import Image

from tests.harness import media

COLOURS = {"red": (255, 0, 0), "lime": (0, 255, 0), "blue": (0, 0, 255)}


def with_text(folder, language):
    """A second of each colour, with its name as a subtitle and as a chapter."""
    cues = (
        f"{n + 1}\n00:00:0{n},100 --> 00:00:0{n},900\n{language}{c}\n"
        for n, c in enumerate(COLOURS)
    )
    chapters = (
        f"[CHAPTER]\nTIMEBASE=1/1\nSTART={n}\nEND={n + 1}\ntitle=in{c}"
        for n, c in enumerate(COLOURS)
    )
    (folder / "a.srt").write_text("\n".join(cues))
    (folder / "a.txt").write_text("\n".join([";FFMETADATA1", *chapters]))
    scenes = (
        "".join(f"color={c}:s=160x90:r=10:d=1[{c}];" for c in COLOURS) + "[red][lime][blue]concat=3"
    )
    inputs = (
        f"-f lavfi -i {scenes} {media.tone(3)} -i {folder}/a.srt -i {folder}/a.txt -map_chapters 3"
    )
    media.ffmpeg(
        f"{inputs} {media.X264} -c:a flac -metadata:s:s language={language}", folder / "in.mkv"
    )
    return folder / "in.mkv"


class Video:
    def __init__(self, service, video_id):
        self.service, self.id = service, video_id

    @classmethod
    def of(cls, service, file, **fields):
        return cls(service, service.convert(file, **fields)["id"])

    def __getitem__(self, field):
        return self.service.get(self.id)[field]

    def ask(self, method, path="", **request):
        return self.service.call(method, f"/api/videos/{self.id}{path}", **request)

    def change(self, method, path, **request):
        reply = self.ask(method, path, **request)
        assert reply.ok, reply.text
        self.service.revised(self.id)
        self.service.settled(self.id)

    def replace(self, file, **form):
        self.change("PUT", "/source", files={"file": file.read_bytes()}, data=form)

    def url(self, name):
        return f"{self.service.url}/play/{self.service.record(self.id)['play_key']}/{name}"

    def cues(self, name="subtitles-0.vtt"):
        found = re.findall(r"00:00:(\S+) --> .*\n(.*)", media.fetch(self.url(name)).text)
        return [(float(start), text) for start, text in found]

    def correct(self, number, text):
        held = self.ask("GET", "/captions/subtitles-0.vtt").json()
        held["cues"][number]["text"] = text
        self.change("PUT", "/captions/subtitles-0.vtt", json=held)

    def is_found_by(self, word):
        return self.id in str(self.service.json("GET", f"/api/videos?search={word}")["videos"])

    def files(self, role):
        return [file for file in self["outputs"] if file["role"] == role]

    @property
    def poster(self):
        return name_of(
            Image.open(io.BytesIO(media.fetch(self["poster_url"]).content)).getpixel((9, 9))
        )


def name_of(colour):
    return next(name for name, wanted in COLOURS.items() if media.near(colour, wanted, 40))


def chapters_in(url):
    return [each["tags"]["title"] for each in media.probe(url, "-show_chapters")["chapters"]]


def colours_in(url):
    pixels = media.ffmpeg(f"-i {url} -map v:0 -s 1x1 -pix_fmt rgb24 -f rawvideo -").stdout
    return list(dict.fromkeys(name_of(pixels[at : at + 3]) for at in range(0, len(pixels), 3)))
