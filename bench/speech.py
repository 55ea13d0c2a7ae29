"""Captions from speech: speed and errors beside openai-whisper, length, memory, and music.

The speech is the LibriVox readings of Debian's pocketsphinx-testdata, repeated. With `--prompts`,
the telephone prompts of asterisk-core-sounds-en and -en-g722 follow them instead. The music is that
of asterisk-moh-opsound-g722.
"""

import gzip
import json
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bench import common
from reelq.workflow.video import Video
from tests.harness import media, speech
from tests.harness.service import Service

SHARED = Path("/usr/share")


def recordings(seconds, *, prompts):
    if not prompts:
        return [*speech.readings()] * max(1, round(seconds / 25))
    script = gzip.decompress(
        (SHARED / "doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").read_bytes()
    )
    found = list(speech.readings())
    for name, text in re.findall(r"^([\w-]+): ([A-Za-z ,.'?]{50,})$", script.decode(), re.M):
        file = SHARED / f"asterisk/sounds/en_US_f_Allison/{name}.g722"
        if file.exists() and sum(len(samples) for samples, _ in found) < 2 * speech.RATE * seconds:
            found.append((media.ffmpeg(f"-f g722 -i {file} -f s16le -").stdout, text))
    return found


def caption(service, sound):
    """The seconds from the request to the track, the most memory of one worker, and the text."""
    video_id, redis = service.convert(sound, profile="audio")["id"], service.redis
    workers, peak, began = service.processes("worker"), 0, time.monotonic()
    service.json("POST", f"/api/videos/{video_id}/captions", json={"generate": True})
    record = f"reelq:video:{video_id}", "record"
    while Video.model_validate_json(redis.hget(*record)).has_work:
        for worker in workers:
            with suppress(psutil.Error):
                family = [worker, *worker.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.5)
    seconds, url = time.monotonic() - began, service.get(video_id)["transcript_url"]
    return seconds, peak / 2**20, media.fetch(url).text if url else ""


def against_the_peer(service, folder, args):
    placed = speech.write(
        sound := folder / "speech.wav", recordings(args.seconds, prompts=args.prompts), pause=0.4
    )
    wanted = " ".join(each.text for each in placed)
    ours, megabytes, text = caption(service, sound)
    program = [args.peer_python, Path(__file__).with_name("whisper_peer.py"), args.model, sound]
    theirs = json.loads(subprocess.check_output(program))
    common.say(
        f"{placed[-1].end:.0f} s, {len(wanted.split())} words",
        ours=ours,
        peer=theirs["seconds"],
        ratio=theirs["seconds"] / ours,
        errors=100 * speech.error_rate(wanted, text),
        peer_errors=100 * speech.error_rate(wanted, theirs["text"]),
        worker_mb=megabytes,
    )


def length(service, folder, args):
    once, results = recordings(args.seconds / 4, prompts=args.prompts), []
    for times in (1, 10):
        speech.write(folder / "speech.wav", once * times, pause=0.4)
        results.append(caption(service, folder / "speech.wav"))
    (short, small, _), (long, large, _) = results
    common.say("10x length", time_per_minute=long / 10 / short, memory=large / small, mb=large)


def music(service, folder, _):
    inputs = "|".join(map(str, sorted(SHARED.glob("asterisk/moh/*.g722"))))
    media.ffmpeg(f"-f g722 -i 'concat:{inputs}'", sound := folder / "music.wav")
    seconds, _, text = caption(service, sound)
    minutes = sound.stat().st_size / 2 / speech.RATE / 60
    common.say(f"{minutes:.0f} minutes of music", seconds=seconds, words=len(text.split()))


if __name__ == "__main__":
    measures = {each.__name__: each for each in (against_the_peer, length, music)}
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("model", type=Path, help="a folder with a model as OpenAI publishes it")
    parser.add_argument("--peer-python", help="the Python of an environment with openai-whisper")
    parser.add_argument("--seconds", type=int, default=100)
    parser.add_argument("--prompts", action="store_true")
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    with common.workspace() as folder, Service(folder, speech_model=args.model) as service:
        service.cli("speech-model", check=True)
        for name in args.only:
            measures[name](service, folder, args)
