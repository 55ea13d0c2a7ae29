"""HLS and DASH, from plans and segments that are only described."""

import itertools
import re
from xml.etree import ElementTree

import pytest

from reelq.packaging import dash, hls, listing
from reelq.packaging.hls import TextTrack
from tests.harness import plans

PLAN = plans.plan(plans.profile("web"), languages=("en", "fr"))
WHOLE = listing.stored(plans.presentation(PLAN))
PLANNED = listing.planned(plans.presentation(PLAN, chunks=1))
MPD = {"": "urn:mpeg:dash:schema:mpd:2011"}


def master(listed=WHOLE, captions=()):
    return hls.master(hls.variants(listed, captions, str))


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
    sound = listing.stored(plans.presentation(plans.plan(plans.profile("audio", hls=True))))
    assert master(sound).splitlines()[-1] == "sound0.m3u8"
    assert "EXT-X-MEDIA" not in master(sound)


@pytest.mark.parametrize("listed", [WHOLE, PLANNED], ids=["stored", "planned"])
def test_each_playlist_lasts_as_long_as_the_video(listed):
    for track in (*listed.rungs, *listed.sounds):
        text = hls.media(listed, track)
        lengths = list(map(float, re.findall(r"EXTINF:([\d.]+)", text)))
        assert sum(lengths) == pytest.approx(14, abs=0.05)
        assert round(max(lengths)) <= int(re.search(r"TARGETDURATION:(\d+)", text)[1])
        assert ("TYPE:VOD" in text, text.endswith("#EXT-X-ENDLIST\n")) == (True, True)
        assert f'MAP:URI="{track.init_url}"' in text


def test_the_planned_playlists_are_the_same_however_much_is_made():
    assert listing.planned(plans.presentation(PLAN)) == PLANNED
    assert [ticks for _, ticks in PLANNED.rungs[0].segments] == [
        ticks for _, ticks in WHOLE.rungs[0].segments
    ]


def test_a_planned_bandwidth_is_the_encoders_cap_and_states_no_average():
    for rung, track in zip(PLAN.rungs, PLANNED.rungs, strict=True):
        assert 1 < track.peak_bitrate / (1000 * rung.encoding.max_kbps) < 2
    assert ("AVERAGE" in master(PLANNED), "AVERAGE" in master()) == (False, True)


def test_a_segments_address_is_read_back():
    for url in (PLANNED.rungs[0].init_url, PLANNED.sounds[1].segments[-1][0]):
        assert str(listing.Address.parse(url)) == url
    assert listing.Address.parse("watch/plan/480p-01-0.m4s") is None


def test_dash_lists_the_same_segments_without_a_gap():
    root = ElementTree.fromstring(dash.manifest(WHOLE))
    assert (root.get("type"), root.get("mediaPresentationDuration")) == ("static", "PT14.000S")
    listed = root.findall(".//Representation", MPD)
    assert [each.get("id") for each in listed] == ["480p", "360p", "sound0", "sound1"]
    for each, track in zip(listed, (*WHOLE.rungs, *WHOLE.sounds), strict=True):
        segments = each.find("SegmentList", MPD)
        assert [url.get("media") for url in segments.findall("SegmentURL", MPD)] == [
            url for url, _ in track.segments
        ]
        time = int(segments.get("presentationTimeOffset"))
        for entry in segments.findall(".//S", MPD):
            assert int(entry.get("t")) == time
            time += int(entry.get("d"))
        assert time == 18 * int(segments.get("timescale"))


def test_i_frames_are_not_offered_where_their_sizes_are_not_known():
    """They are not before all is encoded, nor for what format 1 stored."""
    assert "I-FRAME" not in master(WHOLE) + master(PLANNED)


def test_dash_has_each_captions_track_and_its_label_stays_text():
    captions = [TextTrack("a.vtt", "de", "<b>\x00"), TextTrack("b.vtt", "fr", "Signs", forced=True)]
    root = ElementTree.fromstring(dash.manifest(WHOLE, captions))
    assert [
        (
            group.get("lang"),
            group.findtext("Label", namespaces=MPD),
            group.find("Role", MPD).get("value"),
            group.findtext("*/BaseURL", namespaces=MPD),
        )
        for group in root.findall("*/AdaptationSet[@mimeType='text/vtt']", MPD)
    ] == [("de", "<b> ", "subtitle", "a.vtt"), ("fr", "Signs", "forced-subtitle", "b.vtt")]


def test_an_av1_ladder_has_the_same_frames_and_evenly_spaced_keyframes():
    host = plans.profile("efficient", clip_start=1.3, max_fps=12)
    first, second = (plans.plan(each, seconds=100) for each in (host, host.av1_ladder))
    shared = {"origin", "rate", "frames", "seconds"}
    assert first.model_dump(include=shared) == second.model_dump(include=shared)
    assert [(rung.name, rung.codec) for rung in second.rungs] == [("480p", "av1"), ("360p", "av1")]
    assert (second.sound_parts, round(second.longest_segment) <= 5) == ((), True)
    for chunk in second.chunks:
        assert len({b - a for a, b in itertools.pairwise(chunk.keyframes)}) <= 1


def test_a_player_has_one_track_to_choose_for_each_language_and_no_closed_captions():
    twice = listing.stored(
        plans.presentation(plans.plan(plans.profile("web"), languages=("en", "en", "fr")))
    )
    kinds = [{}, {}, {"forced": True}, {"automatic": True}]
    text = master(
        twice, [TextTrack(f"{n}.vtt", "en", "English", **kind) for n, kind in enumerate(kinds)]
    )
    assert re.findall(r"AUDIO,.*AUTOSELECT=(\w+)", text) == ["YES", "NO", "YES"]
    assert re.findall(r"SUBTITLES,.*AUTOSELECT=(\w+)", text) == ["YES", "NO", "YES", "YES"]
    assert text.count("X-STREAM-INF") == text.count(",CLOSED-CAPTIONS=NONE") == 2
