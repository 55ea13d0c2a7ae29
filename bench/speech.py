"""Captions from speech: speed and errors beside openai-whisper, length, memory, and music.

The speech is the LibriVox readings of Debian's pocketsphinx-testdata, repeated. With `--prompts`,
the telephone prompts of asterisk-core-sounds-en and -en-g722 follow them instead. The music is that
of asterisk-moh-opsound-g722.

`varied` is ten minutes of readings, prompts and synthetic speech, in turn plain, over music,
in noise and quiet. `--voices` is a folder of WAV files that Piper has spoken, each with its text
beside it as TXT. Spanish prompts stand between them, from asterisk-core-sounds-es and -es-g722.
"""

import gzip
import itertools
import json
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from bench import common
from reelq.packaging import captions, phrasing
from reelq.workflow.video import Video
from tests.harness import media, speech
from tests.harness.service import Service

SHARED = Path("/usr/share")


def recordings(seconds, *, prompts):
    if not prompts:
        return [*speech.readings()] * max(1, round(seconds / 25))
    return lasting(seconds, itertools.chain(speech.readings(), telephone_prompts("en")))


def lasting(seconds, spoken):
    found = []
    for recording in spoken:
        found.append(recording)
        if sum(len(samples) for samples, _ in found) >= 2 * speech.RATE * seconds:
            break
    return found


def telephone_prompts(language):
    listing = SHARED / f"doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz"
    script = gzip.decompress(listing.read_bytes()).decode(errors="replace")
    for name, text in re.findall(r"^([\w-]+): ((?:[^\W\d]|[ ,.'?]){50,})$", script, re.M):
        for file in SHARED.glob(f"asterisk/sounds/{language}_*/{name}.g722"):
            yield media.ffmpeg(f"-f g722 -i {file} -f s16le -").stdout, text


def synthetic(folder):
    for file in sorted(folder.glob("*.wav")):
        samples = media.ffmpeg(f"-i {file} -ar {speech.RATE} -f s16le -").stdout
        yield samples, file.with_suffix(".txt").read_text()


def disturbed(spoken, chance):
    """Five recordings at a time are plain, over music 8 dB below them, in noise, or quiet."""
    tune = min(SHARED.glob("asterisk/moh/*.g722"))
    music = np.frombuffer(media.ffmpeg(f"-f g722 -i {tune} -f s16le -").stdout, "<i2")
    for number, (samples, text) in enumerate(spoken):
        voice, kind = np.frombuffer(samples, "<i2").astype(float), number // 5 % 4
        at = chance.integers(len(music) - len(voice))
        bed = music[at : at + len(voice)] if kind == 1 else chance.normal(size=len(voice))
        mixed = voice + (0, 0.4, 0.2, 0)[kind] * bed * voice.std() / bed.std()
        yield (
            (mixed * (0.05 if kind == 3 else 0.7)).clip(-32768, 32767).astype("<i2").tobytes(),
            text,
        )


def caption(service, sound):
    """The seconds from the request to the track, the most memory of one worker, and its cues."""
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
    seconds, files = time.monotonic() - began, service.get(video_id)["outputs"]
    urls = [file["url"] for file in files if file["role"] == "captions"]
    return seconds, peak / 2**20, captions.parse(media.fetch(urls[0]).text) if urls else []


def varied(service, folder, args):
    """A sentence is missed if fewer than a third as many words show during it as it has."""
    chance = np.random.default_rng(0)
    foreign = lasting(60, telephone_prompts("es"))
    spoken = [*recordings(270, prompts=True), *lasting(270, synthetic(args.voices)), *foreign]
    spoken = [spoken[number] for number in chance.permutation(len(spoken))]
    placed = speech.write(sound := folder / "speech.wav", disturbed(spoken, chance), pause=0.6)
    seconds, _, cues = caption(service, sound)
    for name, is_foreign in (("English", False), ("Spanish", True)):
        own = [each for each in placed if (each.text in dict(foreign).values()) == is_foreign]
        shown = [
            " ".join(phrasing.plain(c) for c in cues if a - 0.5 < (c.start + c.end) / 2 < b + 0.5)
            for a, b, _ in own
        ]
        pairs = [(each.text, text) for each, text in zip(own, shown, strict=True)]
        common.say(
            f"{name}, {sum(each.end - each.start for each in own):.0f} s",
            errors=100 * speech.error_rate(*(" ".join(side) for side in zip(*pairs, strict=True))),
            missed=sum(3 * len(got.split()) < len(wanted.split()) for wanted, got in pairs),
            of_sentences=len(pairs),
        )
    common.say(f"{placed[-1].end:.0f} s in all", seconds=seconds)


def against_the_peer(service, folder, args):
    placed = speech.write(
        sound := folder / "speech.wav", recordings(args.seconds, prompts=args.prompts), pause=0.4
    )
    wanted = " ".join(each.text for each in placed)
    ours, megabytes, cues = caption(service, sound)
    program = [args.peer_python, Path(__file__).with_name("whisper_peer.py"), args.model, sound]
    theirs = json.loads(subprocess.check_output(program))
    common.say(
        f"{placed[-1].end:.0f} s, {len(wanted.split())} words",
        ours=ours,
        peer=theirs["seconds"],
        ratio=theirs["seconds"] / ours,
        errors=100 * speech.error_rate(wanted, phrasing.transcript(cues)),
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
    seconds, _, cues = caption(service, sound)
    minutes = sound.stat().st_size / 2 / speech.RATE / 60
    common.say(f"{minutes:.0f} minutes of music", seconds=seconds, cues=len(cues))


if __name__ == "__main__":
    measures = {each.__name__: each for each in (against_the_peer, varied, length, music)}
    parser = common.parser(__doc__, footage=False)
    parser.add_argument("model", help="a name at the hub; for the peer, a folder in OpenAI's form")
    parser.add_argument("--peer-python", help="the Python of an environment with openai-whisper")
    parser.add_argument("--voices", type=Path)
    parser.add_argument("--seconds", type=int, default=100)
    parser.add_argument("--prompts", action="store_true")
    parser.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    args = parser.parse_args()
    with common.workspace() as folder, Service(folder, speech_model=args.model) as service:
        service.cli("speech-model", check=True)
        for name in args.only:
            measures[name](service, folder, args)
