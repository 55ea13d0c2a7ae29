"""The commands that are built from a plan. Nothing here runs ffmpeg."""

import base64
import io
import re
from fractions import Fraction
from pathlib import Path

import pytest
from PIL import Image

from reelq.media import graph
from reelq.media.encode import chunk, encoders, gif, sound
from reelq.media.graph import step
from reelq.planning.catalog import BUILT_IN, choose
from reelq.planning.encoding import tuned
from reelq.planning.planner import make_plan
from reelq.planning.source import Frames, Picture, Sound, SourceFacts

OUT = Path("/out")
SVT_AV1 = "lp=2:tf-strength=1"
HEAVY, LEAN = 10**7, 10**5  # bytes a second


def plan(choice="web", seconds=20, weight=HEAVY, sound_from=None, every=1, **traits):
    """A 1080p source at 25 fps that starts at 10 s, with a keyframe every second."""
    times = [10 + n / 25 for n in range(25 * seconds)]
    frames = Frames(
        times=times,
        keyframes=times[::25],
        end=10 + seconds,
        gop_bytes=[weight] * seconds,
        size_digits=bytes(5 if n % every else 16 for n in range(len(times))),
        self_contained=True,
    )
    picture = Picture(**{"index": 1, "codec": "h264", "width": 1920, "height": 1080, **traits})
    track = Sound(
        index=2,
        codec="aac",
        channels=2,
        sample_rate=48000,
        start=10,
        end=10 + seconds,
        gapless_from=sound_from,
        packet_grid=sound_from and (sound_from, 1024),
    )
    source = SourceFacts(container="mov", picture=picture, frames=frames, sounds=(track,))
    [profile] = choose(choice, BUILT_IN)
    return make_plan(source, profile, id="plan", input="source", may_copy=True, workers=2)


class Command:
    """A command taken apart again, to follow each output back through the graph."""

    def __init__(self, arguments):
        words = [str(word) for word in arguments]
        self.inputs = [words[n + 1] for n, word in enumerate(words) if word == "-i"]
        self.input_options = " ".join(words[: words.index("-i")])
        self.makers, self.outputs = {}, {}
        rest = words[len(words) - words[::-1].index("-i") + 1 :]
        if rest[0] == "-filter_complex":
            for link in rest[1].split(";"):
                ins, text, outs = re.fullmatch(r"((?:\[.*?\])+)(.*?)((?:\[\w+\])+)", link).groups()
                for label in re.findall(r"\[.*?\]", outs):
                    self.makers[label] = re.match(r"\[.*?\]", ins)[0], text.replace("\\,", ",")
            rest = rest[2:]
        options = {}
        while rest:
            word = rest.pop(0)
            if re.match(r"-\w", word):
                options[word[1:]] = rest.pop(0)
            else:
                self.outputs[Path(word).name], options = options, {}

    def filters(self, output):
        label, found = self.outputs[output]["map"], []
        while label in self.makers:
            label, text = self.makers[label]
            found.insert(0, text)
        return found

    def names(self, output):
        return [text.partition("=")[0] for text in self.filters(output)]


def chunk_command(made, number=0, location="in.mp4", folder=OUT):
    return Command(chunk.command(made, made.chunks[number], location, folder))


def test_one_decode_gives_every_rung_and_then_the_thumbnails():
    command = chunk_command(plan())
    assert command.inputs == ["in.mp4"]
    assert list(command.outputs) == [
        "combing.gray",
        "1080p.raw",
        "720p.raw",
        "480p.raw",
        "360p.raw",
        "thumbnails.rgb",
    ]


@pytest.mark.parametrize(
    ("output", "heights"),
    [
        ("1080p.raw", []),
        ("720p.raw", ["720"]),
        ("480p.raw", ["720", "480"]),
        ("360p.raw", ["720", "360"]),
        ("thumbnails.rgb", ["720", "360", "90"]),
    ],
)
def test_a_rung_is_scaled_from_the_smallest_that_has_over_twice_its_pixels(output, heights):
    filters = " ".join(chunk_command(plan()).filters(output))
    assert re.findall(r"scale=flags=\w+:h=(\d+)", filters) == heights


def test_a_later_chunk_seeks_to_its_keyframe_and_keeps_exactly_its_frames():
    made = plan("mp4")
    assert (made.chunks[1].start, made.chunks[1].end) == (250, 500)
    command = chunk_command(made, 1)
    assert "-seek_timestamp 1 -ss 20.000100" in command.input_options
    assert {"setpts=expr=PTS-(19996000)", "trim=end_pts=250:start_pts=0"} <= set(
        command.filters("1080p.raw")
    )
    assert command.outputs["1080p.raw"]["force_key_frames"] == "0.000000,4.984000"
    assert "select=expr=not(n)+not(mod(n+250,50))" in command.filters("thumbnails.rgb")
    assert "-ss" not in chunk_command(made, 0).input_options


@pytest.mark.parametrize(
    ("location", "protocols"), [("in.mp4", "file"), ("http://127.0.0.1/a", "http,tcp")]
)
def test_the_source_may_use_only_its_own_protocol_and_no_playlist_format(location, protocols):
    options = chunk_command(plan(), location=location).input_options
    assert re.search(r"-protocol_whitelist (\S+)", options)[1] == protocols
    assert not {"hls", "concat"} & set(re.search(r"-format_whitelist (\S+)", options)[1].split(","))


def test_a_copied_rung_takes_the_sources_packets():
    outputs = chunk_command(plan(weight=LEAN)).outputs
    assert (outputs["1080p.raw"]["map"], outputs["1080p.raw"]["c:v"]) == ("0:1", "copy")
    assert outputs["720p.raw"]["c:v"] == "libx264"


def test_a_blank_chunk_does_not_read_the_source():
    assert chunk_command(plan(), location=None).inputs == ["color=black:s=1920x1080:r=25"]


@pytest.mark.parametrize(
    ("traits", "extra"),
    [
        ({}, []),
        ({"interlaced": True}, ["idet", "yadif"]),
        ({"alpha": True}, ["premultiply"]),
        ({"primaries": "bt2020"}, ["lutyuv"]),
        ({"transfer": "smpte2084"}, ["lutyuv"]),
    ],
)
@pytest.mark.usefixtures("configure")
def test_costly_filters_run_only_on_sources_that_need_them(traits, extra, tmp_path):
    names = chunk_command(plan(**traits), folder=tmp_path).names("1080p.raw")
    assert [n for n in names if n in ("idet", "yadif", "premultiply", "lutyuv")] == extra


@pytest.mark.parametrize(
    ("traits", "tag"),
    [
        ({}, "unknown"),
        ({"matrix": "smpte170m"}, "smpte170m"),
        ({"matrix": "smpte240m"}, "bt709"),
        ({"width": 640, "height": 480}, "smpte170m"),
    ],
)
def test_the_matrix_tag_follows_the_source(traits, tag):
    _, top, *_ = chunk_command(plan(**traits)).outputs.values()
    assert top["colorspace"] == tag


def test_a_plan_of_format_1_goes_on_in_the_matrix_that_it_began_with():
    begun = plan(matrix="smpte170m").but(converts_large_bt601=True)
    _, top, *_ = chunk_command(begun).outputs.values()
    assert top["colorspace"] == "bt709"


def test_a_watermark_is_laid_on_once_and_reaches_every_rung(tmp_path):
    png = io.BytesIO()
    Image.new("RGB", (20, 10)).save(png, "PNG")
    made = plan({"watermark": {"image": base64.b64encode(png.getvalue()).decode()}})
    command = chunk_command(made, folder=tmp_path)
    assert command.inputs == ["in.mp4", str(tmp_path / "watermark.png")]
    for output in command.outputs.keys() - {"combing.gray"}:
        assert command.filters(output).count("overlay=x=1600:y=904") == 1
    with Image.open(tmp_path / "watermark.png") as image:
        assert image.size == (288, 144)


def test_a_gif_is_painted_with_a_palette_from_its_own_frames():
    command = Command(gif.command(plan("gif"), "in.mp4", OUT, OUT / "a.gif"))
    assert command.names("a.gif")[-2:] == ["split", "paletteuse"]
    assert "palettegen=stats_mode=diff" in [text for _, text in command.makers.values()]
    assert "trim=end_pts=72:start_pts=0" in command.filters("a.gif")


@pytest.mark.parametrize(
    ("choice", "wanted"),
    [
        (
            "mp4",
            {
                "c:v": "libx264",
                "preset": "superfast",
                "crf": "23.7",
                "maxrate": "5166k",
                "bufsize": "10332k",
            },
        ),
        ("quality", {"preset": "veryfast", "crf": "23.3"}),
        ({"quality": 5, "max_kbps": 900}, {"crf": "17.9", "maxrate": "900k", "bufsize": "900k"}),
        ("webm", {"c:v": "libvpx-vp9", "deadline": "realtime", "cpu-used": "7", "b:v": "5166k"}),
        ("av1", {"c:v": "libsvtav1", "preset": "9", "crf": "36", "svtav1-params": SVT_AV1}),
        ({"extends": "av1", "max_kbps": 900}, {"svtav1-params": f"{SVT_AV1}:mbr=900"}),
    ],
)
def test_a_profile_gives_its_top_rung_these_encoder_options(choice, wanted):
    assert wanted.items() <= encoders.video(plan(choice).rungs[0].encoding, threads=2).items()


@pytest.mark.parametrize(
    ("choice", "codec"), [("web", "h264"), ("webm", "vp9"), ("av1", "av1"), ("gif", "gif")]
)
def test_every_rung_names_its_codec(choice, codec):
    assert {rung.codec for rung in plan(choice, weight=LEAN).rungs} == {codec}


@pytest.mark.parametrize("weight", [HEAVY, LEAN])
def test_a_ladder_stored_without_settings_is_tuned_as_the_planner_tunes_it(weight):
    made = plan(weight=weight, width=1280, height=720)
    stored = [rung.model_dump(exclude={"encoding"}, exclude_defaults=True) for rung in made.rungs]
    assert tuned(made.profile, made.rate, stored) == made.rungs


def test_a_rung_that_may_not_reorder_has_no_b_frames():
    [rung] = tuned(plan().profile, Fraction(5), [{"width": 640, "height": 360, "reorder": 0}])
    assert "bframes=0" in rung.encoding.parameters


@pytest.mark.parametrize(("every", "is_still"), [(25, True), (4, False)])
def test_only_a_picture_that_mostly_repeats_is_thinned_before_it_is_scaled(every, is_still):
    """Between its large packets are tiny ones, as B-frames can be in footage that moves."""
    command = chunk_command(plan(every=every))
    assert ("mpdecimate" in command.names("720p.raw")) == is_still
    assert "mpdecimate" not in command.names("1080p.raw")


SOURCE_SOUND = sound.track(["-i", "in.mp4"], 2)


def meter_log(lufs):
    return f"Summary:\n  Integrated loudness:\n    I:   {lufs} LUFS\n"


def test_sound_runs_from_the_origin_to_the_end_and_then_gets_its_gain():
    made, gain = plan(), sound.gain_filters(meter_log(-23.5), -16)
    command = Command(sound.encode_command(made, made.sounds[0], [SOURCE_SOUND], gain, OUT / "a"))
    filters = command.filters("a")
    assert filters[0] == "asetpts=expr=round((T-(10.0000000))/TB)"
    assert filters[-4] == f"atrim=end_sample={20 * 48000}:start_sample=0"
    assert filters[-2] == "volume=volume=7.50dB"
    assert {"c:a": "aac", "b:a": "128k"}.items() <= command.outputs["a"].items()


def test_silence_gets_no_gain():
    assert sound.gain_filters(meter_log(-70.0), -16) == []


def test_the_parts_of_a_copied_sound_read_only_their_own_stretches():
    made = plan(seconds=120, sound_from=10)
    commands = [
        Command(sound.copy_command(made, part, SOURCE_SOUND, OUT / "a"))
        for part in made.sound_parts
    ]
    first, last = (command.outputs["a"] for command in commands)
    assert ("ss" in first, "to" in last) == (False, False)
    assert 10 < float(last["ss"]) < float(first["to"]) < 50


def test_a_graph_escapes_values_once_and_keeps_an_inputs_options_in_order():
    inputs = ["-z", "1", "-a", "-z", "2", "-i", "in"]
    output = graph.track(inputs, 0).through(step("f", k="a,b:c")).output("out", {})
    assert graph.command(output) == [
        *inputs,
        "-filter_complex",
        r"[0:0]f=k=a\,b\\:c[s0]",
        "-map",
        "[s0]",
        "out",
    ]


@pytest.mark.parametrize(
    ("area", "place", "size"),
    [
        ({}, "x=1890:y=1060", (20, 10)),
        ({"x": "centered", "y": "10%", "width": "50%"}, "x=480:y=108", (960, 480)),
        ({"x": "-0", "y": 0, "width": "9999%"}, "x=0:y=0", (1920, 960)),
    ],
)
def test_a_watermark_keeps_to_its_area_and_to_the_picture(tmp_path, area, place, size):
    png = io.BytesIO()
    Image.new("RGB", (20, 10)).save(png, "PNG")
    made = plan({"watermark": {"image": base64.b64encode(png.getvalue()).decode(), "area": area}})
    assert f"overlay={place}" in chunk_command(made, folder=tmp_path).filters("thumbnails.rgb")
    with Image.open(tmp_path / "watermark.png") as image:
        assert image.size == size
