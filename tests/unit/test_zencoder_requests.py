"""What a job's fields become, and which are refused."""

import json

import pytest
from pydantic import ValidationError

from reelq.base.errors import BadInput, name_the_fields
from reelq.library import view
from reelq.playback import export
from reelq.workflow.output import File
from reelq.zencoder import views
from reelq.zencoder.jobs import Job
from reelq.zencoder.schema import JobRequest
from reelq.zencoder.translate import translate


@pytest.fixture(autouse=True)
def _buckets(configure):
    configure(allow_buckets="media,shared/ours", log_level="error")


def translated(*outputs, **job):
    request = {"input": "https://example.com/a.mov", "outputs": outputs, **job}
    (video, asked), profiles = translate(JobRequest.model_validate_json(json.dumps(request)), "")
    return video, asked, profiles


@pytest.mark.parametrize(
    ("output", "options"),
    [
        (
            {"h264_profile": "baseline", "h264_level": "3.0"},
            {"h264_profile": "baseline", "h264_level": 3},
        ),
        ({"speed": 2, "crf": 30}, {"effort": "thorough", "crf": 30}),
        ({"audio_sample_rate": 22054}, {"sample_rate": 22050}),
        ({"speed": "5", "quality": "", "label": None, "sharpen": 0}, {}),
        (
            {"audio_sample_rate": "22050", "audio_channels": 1},
            {"sample_rate": 22050, "channels": 1},
        ),
        (
            {"video_bitrate": 900, "decoder_bitrate_cap": 600.5, "decoder_buffer_size": 2400},
            {"max_kbps": 600, "buffer_kbits": 2400},
        ),
        (
            {"size": "640x480", "width": 320, "aspect_mode": "pad"},
            {"max_width": 320, "max_height": 480, "fit": "pad"},
        ),
        ({"width": 320, "aspect_mode": "crop"}, {"max_width": 320}),
        ({"filename": "a.OGV"}, {"format": "ogg"}),
        ({"video_codec": "vp8"}, {"format": "webm", "codec": "vp8", "audio_codec": "vorbis"}),
        (
            {"format": "webm", "audio_sample_rate": 44100},
            {"format": "webm", "audio_codec": "vorbis", "sample_rate": 44100},
        ),
        ({"type": "segmented"}, {"hls": True}),
        ({"type": "segmented", "segment_seconds": 6}, {"format": "ts", "segment_seconds": 6}),
        ({"type": "segmented", "format": "aac"}, {"format": "ts", "video": False}),
        (
            {"forced_keyframe_rate": 0.5, "keyframe_interval": 90},
            {"keyframe_seconds": 2, "keyframe_frames": 90},
        ),
        ({"skip": {"min_size": "1280x720"}}, {"only_if": {"min_pixels": 921600}}),
    ],
)
def test_a_field_becomes_its_option(output, options):
    [profile] = translated(output)[2]
    assert profile.model_dump(exclude_defaults=True, exclude={"name", "rungs"}) == options


def test_a_test_job_lasts_five_seconds_at_most():
    profiles = translated({}, {"clip_length": 2}, {"clip_length": 60}, test=1)[2]
    assert [profile.clip_seconds for profile in profiles] == [5, 2, 5]


def test_an_output_takes_the_settings_of_its_source():
    copy = {"source": "low", "type": "segmented", "format": "ts", "copy_video": "true"}
    low, segmented = translated({"label": "low", "height": 240, "filename": "a.mp4"}, copy)[2]
    assert segmented == low.but(name="output2", format="ts")


def test_fields_without_a_meaning_here_change_nothing():
    idle = {"private": True, "region": "europe", "download_connections": 5, "size": "9x9"}
    targets = ["ops@example.com", "https://example.com/hook"]
    video, _, profiles = translated({"credentials": "s3"}, notifications=targets, **idle)
    assert profiles == translated({})[2]
    assert [hook.url for hook in video.webhooks] == ["https://example.com/hook"]
    assert view.warnings(video) == [
        "No e-mail is sent when the job ends.",
        "These belong in an output, and were ignored: size.",
    ]


@pytest.mark.parametrize(
    "url",
    [
        "s3://media/a b/c.mp4",
        "s3+eu-west-1://media/a b/c.mp4",
        "s3://media.s3.amazonaws.com/a b/c.mp4",
        "http://s3.amazonaws.com/media/a%20b/c.mp4",
        "https://s3-sa-east-1.amazonaws.com/media/a%20b/c.mp4",
        "https://media.s3.dualstack.eu-south-2.amazonaws.com/a%20b/c.mp4",
    ],
)
def test_each_way_to_write_an_object_of_s3_is_the_same(url):
    video = translated({"url": url}, input=url)[0]
    assert (video.source.url, video.destinations[0].url) == ("s3://media/a b/c.mp4",) * 2


def test_a_presigned_url_and_a_strangers_public_source_stay_http():
    signed, public = (
        "https://media.s3.amazonaws.com/a.mp4?X-Amz-Signature=1",
        "http://s3.amazonaws.com/other/a.mp4",
    )
    video = translated({"url": signed}, input=public)[0]
    assert (video.source.url, video.destinations[0].url) == (public, signed)


def test_only_what_is_said_to_be_public_is():
    place = {"base_url": "s3://media"}
    grants = [{"grantee": "ops@example.com", "permission": ["READ", "FULL_CONTROL"]}]
    video = translated(
        {**place, "public": 1, "thumbnails": place},
        {**place, "public": True, "access_control": grants},
    )[0]
    everyone = 'uri="http://acs.amazonaws.com/groups/global/AllUsers"'
    assert [destination.headers for destination in video.destinations] == [
        {"x-amz-acl": "public-read"},
        {},
        {
            "x-amz-grant-read": f'emailAddress="ops@example.com", {everyone}',
            "x-amz-grant-full-control": 'emailAddress="ops@example.com"',
        },
    ]


@pytest.mark.parametrize(
    ("output", "named"),
    [
        ({"rotate": 90}, "outputs.0.rotate"),
        ({"sharpen": True}, "outputs.0.sharpen"),
        ({"force_aac_profile": "he-aac"}, "outputs.0.force_aac_profile"),
        ({"filename": "a.mxf"}, "outputs.0.format"),
        ({"format": "webm", "audio_codec": "aac"}, "outputs.0.audio_codec"),
        ({"format": "ogg", "video_codec": "h264"}, "outputs.0.video_codec"),
        ({"audio_sample_rate": 1234}, "outputs.0: audio_sample_rate"),
        ({"thumbnails": {"number": 0}}, "outputs.0: thumbnails.0.number"),
        ({"url": "http://[bad"}, "outputs.0.url"),
        ({"start_clip": "1:xx"}, "outputs.0.start_clip: must be seconds"),
        ({"url": "http://s3.amazonaws.com/other/a.mp4"}, "outputs.0.url: the bucket"),
        ({"url": "s3://key:secret@media/a.mp4"}, "outputs.0.url: leave the keys out"),
        ({"url": "ftp://example.com/a.mp4"}, "outputs.0.url"),
        ({"base_url": "s3://shared/ours", "filename": "../a.mp4"}, "outputs.0.base_url"),
        (
            {"thumbnails": {"base_url": "s3://shared/ours", "filename": "../a"}},
            "outputs.0.thumbnails.0",
        ),
        ({"url": "s3://media/a.mp4", "headers": {"Host": "x"}}, "outputs.0.headers"),
        ({"watermarks": {"url": "s3://other/logo.png"}}, "outputs.0.watermarks.0.url"),
        ({"source": "nothing"}, "outputs.0.source"),
        ({"type": "playlist", "width": 100}, "outputs.0.width"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(output, named):
    with pytest.raises((BadInput, ValidationError)) as refusal:
        translated(output)
    error = refusal.value
    message = error.message if isinstance(error, BadInput) else name_the_fields(error.errors())
    assert message.startswith(named)


def test_two_outputs_cannot_go_to_one_place():
    with pytest.raises(BadInput, match="same place"):
        translated({"url": "s3://media/a.mp4"}, {"base_url": "s3://media", "filename": "a.mp4"})


def test_of_thumbnails_with_one_url_only_the_first_is_delivered_and_reported_there():
    asked_for = {"thumbnails": {"base_url": "https://example.com/t"}}
    video, asked, _ = translated(asked_for, asked_for)
    for output in video.live_outputs:
        still = File(path=f"{output.id}/frame_0000.png", size=1, role="still", label="2x2")
        video = video.with_workflow(output.but(files=(still,), whole=True))
    assert [len(export.files_for(video, place, "")) for place in video.destinations] == [1, 0]
    first, second = (still["url"] for still in views.details(Job(video, asked))["thumbnails"])
    assert first == "https://example.com/t/frame_0000.png"
    assert second.endswith(f"{video.play_key}/output2.frame_0000.png")


@pytest.mark.parametrize("place", [{"url": "s3://media/a/"}, {"base_url": "s3://media/a"}, {}])
def test_a_stream_is_found_by_the_name_that_its_output_ends_up_with(place):
    playlist = {"type": "playlist", "streams": [{"path": "hi.m3u8"}]}
    video = translated({"type": "segmented", "filename": "hi.m3u8", **place}, playlist)[0]
    assert video.job.playlists == {"output2.m3u8": {"output1": "hi.m3u8"}}
