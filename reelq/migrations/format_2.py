"""Turn what release 0.2 stored (format 2) into format 3, working on that release's JSON.

Format 2 identified an output by its profile's name, and kept it in one of four places in the
record. It had no trim for the whole video, only a time range (clip) in each profile. Captions and
chapters were files in the media folder, timed from their output's start. Segments that viewers
requested were encoded by steps listed in the record.
"""

import hmac
import json
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from reelq.base import text, urls
from reelq.planning.profile import Profile
from reelq.planning.trim import WHOLE, shared_clip
from reelq.settings import settings
from reelq.state.records import fields
from reelq.state.records.fields import Fields
from reelq.workflow import pipelines, scheduling
from reelq.workflow.events import Message
from reelq.workflow.output import File, Makeup, Outline, Output, Recipe
from reelq.workflow.task import Error, Kind, Span, Stage, State, Workflow
from reelq.workflow.tracks import CHAPTERS, SPEECH, Track
from reelq.workflow.version import Source, Version
from reelq.workflow.video import IdempotencyKey, JobTerms, Move, Video

Json = dict[str, Any]
_UNCHANGED = (
    *("id", "play_key", "created_at", "name", "priority", "private", "embed_sites", "external_id"),
    *("once", "metadata", "base_url", "webhooks", "destinations", "lock_version", "tally"),
    *("started_at", "changed_at", "expiring", "state", "error", "settled_at"),
)
_OF_A_WORKFLOW = ("state", "error", "stage", "delivered", "warnings", "started_at")
_OF_AN_OUTPUT = (
    *(*_OF_A_WORKFLOW, "in_background", "skipped", "remote_job", "seconds", "renditions"),
    *("work_done", "segment_bytes", "checks", "checked", "whole"),
)
_WITHOUT_CHAPTERS = ("ts", "flv", "aac", "gif")  # These kinds of file cannot embed chapters.
_MAY_NOT_FIT = "The video changed after captions or chapters were added. Check that they still fit."
_BY_PLACE = "import-source:"


def convert(old: Fields) -> Fields:
    """Convert a video's Redis hash to format 3. Queued and running steps will be queued again."""
    conversion = Conversion(json.loads(old["record"]), old)
    video, new = scheduling.without_edited_chapters(conversion.video()), {}
    for name, value in old.items():
        key, slash, rest = name.partition("/")
        if slash and rest != "profile" and (output := video.outputs.get(conversion.id_of(key))):
            plan = json.loads(value) | {"start": output.clip.start} if rest == "plan" else None
            new[f"{output.id}/{rest}"] = json.dumps(plan) if plan else value
        elif name.startswith("message:"):
            new[name] = message(value, old).model_dump_json()
        elif name == "zencoder":
            new["job"] = conversion.job_request(value)
        elif name.startswith(("event:", "format_1_")):
            new[name] = value
    return new | fields.of_profiles(video, conversion.profiles) | fields.of_video(video)


def message(old: str, content: Fields) -> Message:
    document = json.loads(old)
    return Message.model_validate(
        document | {"video": Conversion(document["video"], content).video()}
    )


def _picked(old: Json, names: tuple[str, ...]) -> Json:
    return {name: old[name] for name in names if name in old}


class Conversion:
    """Converts one video's JSON record (`old`) from format 2 to format 3.

    `content` is the other fields of the video's Redis hash, such as profiles. Some may be missing,
    as when the record is the copy in an old webhook message.
    """

    def __init__(self, old: Json, content: Mapping[str, str]) -> None:
        self.old, self.content = old, content
        # The profiles of the converted outputs. Where a profile's time range became the video's
        # trim, this also has a copy of the profile without that range.
        self.profiles: list[Profile] = []
        self.outputs: dict[str, Output] = {}
        # Maps a transcription output's id to the spoken language that it detected.
        self.spoken: dict[str, str] = {}

    def id_of(self, key: str) -> str:
        """The format 3 id for an output or source that format 2 knew as `key`.

        It is an HMAC, so every conversion gives the same id, but viewers cannot guess it.
        """
        subject = f"{self.old['id']} {key}".encode()
        return hmac.digest(settings().key("format 2"), subject, "sha256").hex()[:16]

    def video(self) -> Video:
        old, leftovers = self.old, self.old.get("leftovers", {})
        source = self._source(old["source"], old["own"], " source")
        live = self._version(old["outputs"], source, old.get("plain_profile"))
        # Format 2's playlist URLs identified each output by a checksum of its key, whereas format
        # 3's use an unguessable id. Keep the checksums as aliases, so that the old URLs still work.
        keys = [output["key"] for output in old["outputs"].values()]
        aliases = {f"{zlib.crc32(key.encode()):08x}": self.id_of(key) for key in keys}
        following, new_source = self._next(live, source)
        retired = {}
        for each in leftovers.get("retired", {}).values():
            output = self._output(
                each["output"], Source(id="replaced"), self._profile(each["output"])
            )
            retired[output.id] = each["until"]
        delivery = Workflow(
            id="delivery", pipeline="delivery", **_picked(old["own"], _OF_A_WORKFLOW)
        )
        # `delivery` is the work of uploading the outputs to the video's destination URLs. If it is
        # unfinished, reset its stage, so that the scheduling code works out afresh what is left to
        # upload.
        if delivery.state is not State.FINISHED:
            is_its_own_fault = delivery.state.stopped and not source.is_awaited
            delivery = (
                delivery if is_its_own_fault else delivery.but(state=State.PENDING, error=None)
            ).but(stage=None)
        video = Video(
            **_picked(old, _UNCHANGED),
            move=Move(stage=old["move"]) if old.get("move") else None,
            job=self._job(),
            live=live.but(aliases=aliases),
            next=following,
            retired=retired,
            sources={each.id: each for each in (source, new_source)},
            outputs=self.outputs,
            delivery=delivery.but(
                warnings=tuple(w for w in delivery.warnings if w != _MAY_NOT_FIT)
            ),
            arriving=leftovers.get("arriving", {}),
            unwanted_jobs=leftovers.get("remote_jobs", ()),
        )
        video = video.but(tracks=tuple(self._tracks(video, _MAY_NOT_FIT in delivery.warnings)))
        return self._with_import_notes(video)

    def _source(self, old: Json, workflow: Json, key: str) -> Source:
        source = Source(id=self.id_of(key), **old)
        if not source.is_awaited:
            return source.but(state=State.FINISHED, stage=Stage.DELIVER)
        if (state := State(workflow.get("state", State.PENDING))).stopped:
            return source.but(state=state, error=workflow["error"] and Error(**workflow["error"]))
        return source

    def _next(self, live: Version, source: Source) -> tuple[Version | None, Source]:
        """Convert a pending replacement, re-encode or repair to the video's next version.

        Returns that version and its source. The version is None if nothing is pending, or it was
        cancelled.
        """
        revision, remakes = self.old.get("revision"), self.old.get("remakes", {})
        if revision and revision["state"] != State.CANCELLED:
            if revision["source"]:
                source = self._source(revision["source"], revision, " next source")
            olds = {name: (remakes | revision["parked"])[name] for name in revision["profiles"]}
            version = self._version(olds, source, revision["plain_profile"])
            needed = [name for name, old in olds.items() if old["need"] != "optional"]
        else:
            olds = {name: old for name, old in remakes.items() if old["state"] != State.CANCELLED}
            if not olds:
                return None, source
            for name, old in olds.items():
                recipe = self.outputs[live.outputs[name]].recipe
                output = self._output(old, source, self._profile(old))
                self.outputs[output.id] = output.but(recipe=recipe)
            ids = {name: self.id_of(old["key"]) for name, old in olds.items()}
            version, needed = live.but(outputs=live.outputs | ids), list(olds)
        for old in olds.values():
            output = self.outputs[self.id_of(old["key"])]
            self.outputs[output.id] = output.but(
                # Format 2 marked a replacement output finished once it passed its checks, before
                # its last stage, the upload to the video's destinations. Make the output pending,
                # so that this stage runs.
                state=State.PENDING if output.checked else output.state,
                priority=revision and revision["priority"],
                tracks=tuple(self._made_tracks(old, output)),
            )
        return version.but(waits_for=tuple(version.outputs[name] for name in needed)), source

    def _version(self, olds: Mapping[str, Json], source: Source, plain: str | None) -> Version:
        """Convert a set of format 2 outputs to a `Version`: a source, a trim and output ids.

        If the profiles that the video was created with share a time range, that becomes the trim.
        """
        profiles = {name: self._profile(old) for name, old in olds.items()}
        added = tuple(name for name, old in olds.items() if old["need"] == "added")
        first = [
            p for name, p in profiles.items() if name not in added and not _transcribes(olds[name])
        ]
        trim = WHOLE if self.old.get("number") else shared_clip(first)[0]
        for name, old in olds.items():
            output = self._output(old, source, profiles[name])
            if trim != WHOLE and output.clip == trim and profiles[name].format != "gif":
                self.profiles.append(profile := profiles[name].but(clip_start=0, clip_seconds=None))
                self.outputs[output.id] = output.but(recipe=self._recipe(old, profile))
        outputs = {name: self.id_of(old["key"]) for name, old in olds.items()}
        plain = plain or next(iter(olds))
        return Version(source=source.id, trim=trim, outputs=outputs, plain=plain, added=added)

    def _profile(self, old: Json) -> Profile:
        """Return an output's encoding profile from the video's Redis hash.

        If the profile is missing, as for the copy of a video in an old webhook message, build a
        stand-in from the few settings that the output itself has.
        """
        stored = self.content.get(f"{old['key']}/profile")
        options = (
            json.loads(stored)
            if stored
            else _picked(old, ("name", "format", "hls", "dash", "joins"))
        )
        # Skip validation, which a transcription's profile or a stand-in would not pass.
        if _transcribes(old) or not stored:
            known = _picked(options, ("name", "format", "hls", "dash", "joins", "captions"))
            return Profile.model_construct(
                **known, **_picked(options, ("clip_start", "clip_seconds"))
            )
        return Profile.model_validate(options)

    def _recipe(self, old: Json, profile: Profile) -> Recipe:
        recipe = Recipe.of(profile).but(on_demand=old.get("on_demand", False))
        if _transcribes(old):
            speech = recipe.transcription(profile.captions or "auto")
            return speech.but(name=old["name"], follows=old["joins"])
        return recipe.but(optional=old["need"] == "optional")

    def _output(self, old: Json, source: Source, profile: Profile) -> Output:
        self.profiles.append(profile)
        recipe, prefix = self._recipe(old, profile), f"{old['name']}-"
        is_local_now = recipe.pipeline == "remote" and not old.get("remote")
        output = Output(
            id=self.id_of(old["key"]),
            recipe=recipe,
            source=source.id,
            clip=WHOLE.clipped(profile.clip_start, profile.clip_seconds) or WHOLE,
            pipeline="on_demand"
            if recipe.on_demand
            else "encode"
            if is_local_now
            else recipe.pipeline,
            outline=self._outline(old),
            redone=tuple(name.removeprefix(prefix) for name in old.get("redone", ())),
            needed_to_play=tuple(
                name.removeprefix(prefix) for name in old.get("needed_to_play", ())
            ),
            files=tuple(self._files(old, profile)),
            **_picked(old, _OF_AN_OUTPUT),
        )
        todo = [
            pipelines.step(_span(step), output, source).but(count=step["count"])
            for step in self._steps_left(old)
        ]
        if (old.get("speech") or {}).get("language"):
            self.spoken[output.id] = old["speech"]["language"]
        # Restart an unfinished transcription, as format 2 stored its partial results differently.
        if recipe.language and not output.checked:
            output, todo = output.but(stage=None, work_done=0), []
        self.outputs[output.id] = output.but(
            todo=tuple(todo),
            state=output.state if output.state.settled else State.PENDING,
        )
        return self.outputs[output.id]

    def _steps_left(self, old: Json) -> list[Json]:
        """An output's unfinished steps.

        For an on-demand output, steps that a viewer's request started are dropped, because the
        player will request those segments again.
        """
        in_work = (self.old["outputs"] | self.old.get("remakes", {})).get(old["name"]) == old
        out = (slot["step"] for slot in self.old.get("slots", {}).values() if in_work)
        steps = [*(s for s in out if s["profile"] == old["name"]), *old.get("wanted", ())]
        steps = [step for step in steps if not (old.get("on_demand") and step.get("viewer"))]
        return [*steps, *old.get("todo", ())]

    def _outline(self, old: Json) -> Outline | None:
        if not (outline := old.get("outline")):
            return None
        chunks = (self.content.get(fields.chunk(old["key"], n)) for n in range(outline["chunks"]))
        segments = sum(len(json.loads(chunk)["cuts"]) for chunk in chunks if chunk)
        stills = outline["stills"] or int(outline.get("has_stills", False))
        return Outline.model_validate(outline | {"segments": segments, "stills": stills})

    def _files(self, old: Json, profile: Profile) -> Iterator[File]:
        has_sound = self.old.get("number") and self.old["source"]["facts"].get("audio_codec")
        for each in old.get("files", {}).values():
            file = File.model_validate(each)
            # Zencoder API jobs (videos with a `number`) report their files' codecs from `makeup`.
            # Release 0.1 did not store `makeup`, so take the audio codec from the profile.
            if file.role == "media" and has_sound and not file.makeup:
                file = file.but(makeup=Makeup(audio_codec=profile.file_audio_codec))
            if file.role == "media" and profile.format not in _WITHOUT_CHAPTERS:
                plan = json.loads(self.content.get(fields.plan(old["key"]), "{}"))
                file = file.but(has_chapters=bool(plan.get("chapters")))
            if file.role not in ("captions", "chapters"):
                yield file

    def _made_tracks(self, old: Json, output: Output) -> Iterator[Track]:
        """Convert an output's caption and chapter files to tracks.

        Format 2 kept a file that a user had removed, and listed it as hidden. Such a file becomes a
        track that is marked deleted.
        """
        for name, file in old.get("files", {}).items():
            if file["role"] in ("captions", "chapters"):
                track = _track(file, output).but(span=output.clip)
                own_name = track.path.partition("/")[2]
                if track.automatic:  # A transcription step wrote this track.
                    track = track.but(made_as=f"{output.name} {own_name}")
                else:
                    made_as = own_name.removesuffix(".vtt")
                    track = track.but(name=own_name, origin="source", made_as=made_as)
                is_removed = name in self.old.get("hidden", ()) and output.source == self.id_of(
                    " source"
                )
                yield track.but(deleted=True, path="", size=0) if is_removed else track

    def _tracks(self, video: Video, needs_a_look: bool) -> Iterator[Track]:
        """Convert the video's captions, chapters and chosen poster to tracks.

        In format 2, each output had a copy of the source's subtitles and chapters. Only one copy is
        kept, preferably that of the output that the player plays.
        """
        main, made = video.main_output, dict[str, Track]()
        for output in sorted(video.live_outputs, key=lambda output: output is not main):
            for track in self._made_tracks(self.old["outputs"][output.name], output):
                made.setdefault(track.made_as, track)
        own = [_track(file, main) for file in self.old.get("captions", {}).values()]
        own += [_track(file, main) for file in self.old.get("supplied", {}).values()]
        has_automatic = any(track.automatic for track in own)
        for track in own:
            names = (
                key for key, each in made.items() if track.name in _names_of(each, video, main)
            )
            if track.role != "captions":
                track = track.but(name="poster.jpg" if track.role == "poster" else "chapters.vtt")
            if made_as := CHAPTERS if track.role == "chapters" else next(names, ""):
                track = track.but(made_as=made_as, name=made.pop(made_as, track).name)
            elif track.automatic or ("-auto" in track.name and not has_automatic):
                track = track.but(made_as=SPEECH, span=main.clip if track.automatic else WHOLE)
                has_automatic = True
            yield track.but(
                needs_a_look=needs_a_look and track.origin == "person" and track.role != "poster"
            )
        yield from made.values()
        work = video.transcription
        if work and work.checked and work.id in self.spoken and not has_automatic:
            gone = Track(
                name="", role="captions", origin="speech", source=main.source, deleted=True
            )
            yield gone.but(made_as=SPEECH, language=self.spoken[work.id])

    def _job(self) -> JobTerms | None:
        if not (number := self.old.get("number")):
            return None
        profiles = (n for n in self.old["outputs"] if n.removeprefix("output").isdigit())
        return JobTerms(number=number, profiles=tuple(profiles), playlists=self.old["playlists"])

    def job_request(self, stored: str) -> str:
        """Convert a stored Zencoder API request to format 3.

        Format 1 stored one thumbnail label for each output. That label is now given to each of the
        output's groups of thumbnails.
        """
        request = json.loads(stored)
        for asked in request["outputs"]:
            if label := asked.pop("thumbnails_label", None):
                groups = (p.stills for p in self.profiles if p.name == asked["profile"])
                asked["group_labels"] = {group.prefix: label for group in next(groups, ())}
        return json.dumps(request)

    def _with_import_notes(self, video: Video) -> Video:
        """Convert the data by which `reelq import` recognises a video that it has already imported.

        Record which of the video's sources was imported. If that source came from a signed URL,
        base the idempotency key on the URL without its signature.
        """
        if not (video.once and video.once.key.startswith("import")):
            return video
        noted = dict(self.old.get("imported", {}))
        # Format 1 did not record what was imported, so derive that from the video.
        if "url" not in noted and "file" not in noted:
            url, is_revised = (
                video.source.url,
                any("." in o["key"] for o in self.old["outputs"].values()),
            )
            given = {"url": text.digest(url)[:16]} if url else {"file": f"{video.source.size}-"}
            noted |= {"name": text.digest(repr(video.name))[:16], **({} if is_revised else given)}
        noted["source"] = ""
        for source in video.sources.values():
            if noted.get("file", "").startswith(f"{source.size}-") and not source.url:
                noted["source"] = source.id
            elif source.url and noted.get("url") == (digest := text.digest(source.url))[:16]:
                unsigned = text.digest(urls.unsigned(source.url))
                noted |= {"source": source.id, "url": unsigned[:16]}
                if video.once and video.once.key == _BY_PLACE + digest != _BY_PLACE + unsigned:
                    # Earlier imports may have made several videos from one URL with different
                    # signatures, and those videos now get the same key. A restore from backup may
                    # delete a video as a duplicate if another has the same key and `request`, so
                    # make `request` unique.
                    video = video.but(
                        once=IdempotencyKey(key=_BY_PLACE + unsigned, request=video.id)
                    )
        return video.but(imported=noted)


def _transcribes(output: Json) -> bool:
    return bool(output.get("transcribes"))


def _span(step: Json) -> Span:
    return Span(Kind(step["kind"]), step["index"], step.get("first", 0), step.get("end"))


def _track(file: Json, output: Output) -> Track:
    """Convert a format 2 caption, chapter or poster file to a track.

    If a file had no label, format 2 stored its language tag as the label. The track gets an empty
    label instead.
    """
    language, label = file.get("language", ""), file.get("label", "")
    return Track(
        **_picked(file, ("name", "role", "path", "size", "forced")),
        origin="speech" if file.get("automatic") else "person",
        source=output.source,
        offset=output.clip.start,
        language=language,
        label="" if label in (language, f"{language} (forced)") else label,
    )


def _names_of(track: Track, video: Video, main: Output) -> tuple[str, str]:
    """The file names under which format 2 may have stored a user's correction of this track."""
    return track.name, video.live.public_name(main.name, track.name)
