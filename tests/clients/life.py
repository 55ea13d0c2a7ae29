"""A video's whole life, through a client that was generated from the API's description."""

import json
import sys
import time
from pathlib import Path

from reelq_client import AuthenticatedClient, models
from reelq_client.api.encoding import replace_source, set_profiles
from reelq_client.api.extras import set_chapters
from reelq_client.api.upload import create_video
from reelq_client.api.videos import delete_video, get_video, update_video
from reelq_client.types import File

base_url, token, path = sys.argv[1:]
api = {"client": AuthenticatedClient(base_url, token)}


def file():
    return File(Path(path).read_bytes(), "clip.mp4")


def ok(answer):
    assert not isinstance(answer, models.Problem), answer
    return answer


def at_rest():
    while True:
        video = ok(get_video.sync(video_id, **api))
        if video.error or (video.state == models.State.FINISHED and not video.revision):
            return video
        time.sleep(0.2)


order = models.CreateVideoFilesBody(file=file(), private=True, profile="audio")
video_id = ok(create_video.sync(body=order, **api)).id
at_rest()
ok(update_video.sync(video_id, body=models.Changes(name="Renamed"), **api))
chapters = models.Chapters([models.Chapter(time=0, title="One")])
ok(set_chapters.sync(video_id, body=chapters, **api))
ok(replace_source.sync(video_id, body=models.ReplaceSourceFilesBody(file=file()), **api))
small = models.Profile(extends=models.ProfileName.AUDIO, name="small", audio_kbps=48)
ok(set_profiles.sync(video_id, body=models.Profiles(profile=small), **api))
video = at_rest()
ok(delete_video.sync(video_id, **api))
status = get_video.sync_detailed(video_id, **api).status_code
print(json.dumps([video.name, video.private, video.profiles, bool(video.chapters_url), status]))
