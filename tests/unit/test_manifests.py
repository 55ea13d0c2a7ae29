"""HLS and DASH, from plans and segments that are only described."""

import re
from xml.etree import ElementTree

import pytest

from reelq.packaging import dash, hls
from reelq.packaging.hls import TextTrack
from tests.harness import plans

PLAN = plans.plan(plans.profile("web"), languages=("en", "fr"))
WHOLE = plans.presentation(PLAN)
MPD = {"": "urn:mpeg:dash:schema:mpd:2011"}


def master(presentation=WHOLE, captions=()):
    return hls.master([(presentation, str)], captions)


def test_the_master_states_each_rung_with_its_sound():
    variants = re.findall(
        r"STREAM-INF:BANDWIDTH=(\d+).*CODECS=\"(.+?)\",RESOLUTION=(\w+).*\n(.+)", master()
    )
    assert [variant[1:] for variant in variants] == [
        ("avc1.64001e,mp4a.40.2", "854x480", "480p.m3u8"),
        ("avc1.64001e,mp4a.40.2", "640x360", "360p.m3u8"),
    ]
    assert int(variants[1][0]) == pytest.approx(640 * 360 / 100 * 25 * 8 + 128_000, abs=5)


def test_the_first_language_is_the_default():
    assert re.findall(r'LANGUAGE="(\w+)",DEFAULT=(\w+)', master()) == [("en", "YES"), ("fr", "NO")]


def test_labels_stay_inside_their_quotes_and_differ():
    captions = [TextTrack(name, "de", 'a"\n#EXT') for name in ("a.vtt", "b.vtt")]
    assert re.findall(r'SUBTITLES.*NAME="(.*?)"', master(captions=captions)) == [
        "a  #EXT",
        "a  #EXT 2",
    ]


def test_sound_alone_is_a_plain_variant():
    sound = plans.presentation(plans.plan(plans.profile("audio", hls=True)))
    assert master(sound).splitlines()[-1] == "sound0.m3u8"
    assert "EXT-X-MEDIA" not in master(sound)


@pytest.mark.parametrize("track", [*WHOLE.rungs, *WHOLE.sounds], ids=lambda track: track.name)
def test_a_whole_playlist_lasts_as_long_as_the_video(track):
    text = hls.media(WHOLE, track)
    lengths = list(map(float, re.findall(r"EXTINF:([\d.]+)", text)))
    assert sum(lengths) == pytest.approx(14)
    assert round(max(lengths)) <= int(re.search(r"TARGETDURATION:(\d+)", text)[1])
    assert ("TYPE:VOD" in text, text.endswith("#EXT-X-ENDLIST\n")) == (True, True)
    assert f'MAP:URI="{track.init_path}"' in text


def test_a_growing_playlist_has_no_end_and_no_track_runs_far_ahead():
    begun = plans.presentation(PLAN, chunks=1)
    picture, sound = (hls.media(begun, track) for track in (begun.rungs[0], begun.sounds[0]))
    assert ("TYPE:EVENT" in picture, "ENDLIST" in picture + sound) == (True, False)
    assert 2 * (sound.count("EXTINF") - 1) < PLAN.time_of(PLAN.chunks[0].end)


def test_dash_lists_the_same_segments_without_a_gap():
    root = ElementTree.fromstring(dash.manifest(WHOLE))
    assert (root.get("type"), root.get("mediaPresentationDuration")) == ("static", "PT14.000S")
    listed = root.findall(".//Representation", MPD)
    assert [each.get("id") for each in listed] == ["480p", "360p", "sound0", "sound1"]
    for each, track in zip(listed, (*WHOLE.rungs, *WHOLE.sounds), strict=True):
        listing = each.find("SegmentList", MPD)
        assert [url.get("media") for url in listing.findall("SegmentURL", MPD)] == [
            r.path for r in track.segments
        ]
        time = int(listing.get("presentationTimeOffset"))
        for entry in listing.findall(".//S", MPD):
            assert int(entry.get("t")) == time
            time += int(entry.get("d"))
        assert time == 18 * int(listing.get("timescale"))
