"""An output is what one profile makes of one part of one source."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from reelq.base.errors import BadInput
from reelq.base.record import Record
from reelq.planning.formats import FORMATS, Format
from reelq.planning.plan import WholePlan
from reelq.planning.profile import Profile, follower_name
from reelq.planning.trim import WHOLE, Trim
from reelq.workflow.task import Workflow
from reelq.workflow.tracks import Track

Role = Literal["media", "poster", "storyboard", "sheet", "still", "captions", "chapters", "extra"]
STITCHES_SUFFIX = ".stitches"
OPENING_SECONDS = 20  # Chunks that start this early go ahead of other videos' later chunks.
MODEL_SHARE = 0.1  # The share of a transcription's progress that fetching the model counts for.


class Recipe(Record):
    """The part of a profile that is kept in the video's record.

    The whole profile is in the video's Redis hash, under `digest`. It is kept apart because it can
    hold a megabyte of watermark, and the record is written at every step.
    """

    name: str
    digest: str
    pipeline: str
    format: Format = "mp4"
    hls: bool = False
    dash: bool = False
    on_demand: bool = False  # False once all of the output has been asked for.
    optional: bool = False
    follows: str | None = None  # The profile whose output this one waits for.
    clip_start: float = 0
    clip_seconds: float | None = None
    language: str | None = None  # For a transcription: the spoken language, or "auto".

    @classmethod
    def of(cls, profile: Profile) -> "Recipe":
        usual = "gif" if profile.format == "gif" else "encode"
        return cls(
            digest=hashlib.sha256(stored_form(profile).encode()).hexdigest()[:20],
            pipeline="remote" if profile.remote else "ladder" if profile.joins else usual,
            follows=profile.joins,
            **profile.model_dump(include=cls.model_fields.keys() & Profile.model_fields.keys()),
        )

    def transcription(self, language: str) -> "Recipe":
        """The recipe for captions from the speech in this recipe's output."""
        return Recipe(
            name=follower_name(self.name, "captions"),
            digest=f"speech-{language}",
            pipeline="speech",
            optional=True,
            follows=self.name,
            clip_start=self.clip_start,
            clip_seconds=self.clip_seconds,
            language=language,
        )


def stored_form(profile: Profile) -> str:
    """The profile's JSON, as it is stored and digested.

    `captions` is left out, because it has a recipe of its own and does not change this output.
    """
    return profile.model_dump_json(exclude={"captions"}, exclude_defaults=True)


def recipes_of(profiles: Sequence[Profile]) -> list[Recipe]:
    """A recipe for each profile, plus one for automatic captions if any profile asks for them.

    All profiles share those captions, which wait for the first profile that asks.
    """
    recipes = [Recipe.of(profile) for profile in profiles]
    for profile in [profile for profile in profiles if profile.captions][:1]:
        speech = Recipe.of(profile).transcription(profile.captions or "")
        if any(recipe.name == speech.name for recipe in recipes):
            raise BadInput("invalid_profile", f"profile.name: {speech.name!r} is used twice")
        recipes.append(speech)
    return recipes


class Makeup(Record):
    """A download's codecs and bitrates. The audio fields describe its first audio track."""

    video_kbps: int | None = None
    audio_codec: str | None = None
    channels: int | None = None
    sample_rate: int | None = None
    audio_kbps: int | None = None
    md5: str | None = None
    # What a master playlist must say of a transport stream.
    codecs: str = ""
    peak_bitrate: int = 0


class Stitches(Record):
    """What is stored of a download that `packaging/stitching.py` has taken apart."""

    size: int
    head: int  # The length of the MP4 header, with which the stored file starts.
    pattern_at: int  # The offset in the stored file of the list of pieces to stitch together.


class File(Record):
    """An output's file that viewers fetch by name, as opposed to a segment."""

    # Relative to the video's media: the folder of the attempt that made it, and its name.
    path: str
    size: int
    role: Role
    label: str = ""  # An image's size.
    makeup: Makeup | None = None
    # If set, nothing is stored at `path`, and `playback/stitches.py` rebuilds the file.
    stitches: Stitches | None = None

    @property
    def name(self) -> str:
        return self.path.partition("/")[2]

    @property
    def folder(self) -> str:
        return self.path.partition("/")[0]

    @property
    def stored_path(self) -> str:
        return self.path + STITCHES_SUFFIX if self.stitches else self.path

    @property
    def stored_size(self) -> int:
        return (self.stitches or self).size

    @property
    def prefix(self) -> str:
        """The prefix of a still's name, which identifies its group in the profile's `stills`."""
        return self.name.rpartition("_")[0]


class Check(Record):
    profile: str
    name: str
    ok: bool
    detail: str


class Rendition(Record):
    profile: str
    width: int
    height: int
    fps: float
    codec: str
    copied: bool


class Speech(Record):
    """What a transcription has found. Its folders are beside the source, out of viewers' reach."""

    folder: str  # The folder that has each part's audio.
    parts: int
    start: float = 0  # Where on the source's clock the sound starts.
    heard: dict[int, str] = Field(default_factory=dict)  # The folder that has each part's words.

    @property
    def share_done(self) -> float:
        return MODEL_SHARE + (1 - MODEL_SHARE) * len(self.heard) / max(self.parts, 1)


class RemoteJob(Record):
    """An output's job at the remote encoder. Until `id` is set, the job may or may not exist."""

    pass_through: str
    asked_at: float
    id: int | None = None
    done: bool = False


class Outline(Record):
    """The few numbers of a plan that decide its steps, so that scheduling never loads the plan."""

    plan_id: str = ""
    seconds: float = 0
    source_seconds: float = 0  # How far into the source a step may have to read.
    chunks: int = 0
    opening_chunks: int = 0
    chunks_ahead: int = 1  # The chunks that the pipeline `on_demand` encodes.
    segments: int = 0  # In each rendition.
    longest_segment: float = 0  # In seconds.
    chunk_pixels: int = 0  # Decoded and encoded by the largest chunk.
    recoded_pixels: int = 0  # Encoded a second time when the download is assembled.
    sounds: int = 0
    sound_parts: int = 0
    subtitles: int = 0
    own_steps: int = 0
    stills: int = 0

    @classmethod
    def of(cls, plan: WholePlan) -> "Outline":
        chunk_pixels = recoded_pixels = 0
        if plan.picture:
            frames = max(chunk.frames + chunk.lead for chunk in plan.chunks)
            frame_pixels = plan.picture.width * plan.picture.height + plan.rungs[0].pixels
            chunk_pixels = frames * frame_pixels
            if plan.profile.recodes_picture:
                recoded_pixels = plan.frames * plan.rungs[0].pixels
        opening = sum(plan.time_of(chunk.start) < OPENING_SECONDS for chunk in plan.chunks)
        return cls(
            plan_id=plan.id,
            seconds=plan.seconds,
            source_seconds=plan.profile.clip_start + plan.seconds,
            chunks=len(plan.chunks),
            opening_chunks=0 if plan.profile.joins else opening,  # No viewer waits for AV1.
            chunks_ahead=min(plan.chunks_ahead, len(plan.chunks)),
            segments=sum(len(chunk.cuts) for chunk in plan.chunks),
            longest_segment=plan.longest_segment,
            chunk_pixels=chunk_pixels,
            recoded_pixels=recoded_pixels,
            sounds=len(plan.sounds),
            sound_parts=len(plan.sound_parts),
            subtitles=len(plan.subtitles),
            own_steps=len(plan.profile.steps),
            stills=sum(len(g.moments(plan.seconds, float(plan.rate))) for g in plan.profile.stills),
        )


class Output(Workflow):
    # The output's inputs. Another profile, source or clip makes another output.
    recipe: Recipe
    source: str
    clip: Trim = WHOLE

    in_background: bool = False  # It replaces or completes an output, so the video does not wait.
    skipped: bool = False  # Nothing is made, as the source or the trim does not suit its profile.
    outline: Outline | None = None  # Set once it is planned.
    remote_job: RemoteJob | None = None
    speech: Speech | None = None
    seconds: float | None = None
    # Seconds missing at the clip's start, as in an audio-only output whose audio starts late.
    late_by: float = 0
    renditions: tuple[Rendition, ...] = ()
    needed_to_play: tuple[str, ...] = ()  # The spans still to be made before its HLS can start.
    work_done: float = 0  # In seconds of video, or for a transcription from 0 to 1.
    segment_bytes: int = 0
    files: tuple[File, ...] = ()
    # Made by its steps. They move to the video once the output is live.
    tracks: tuple[Track, ...] = ()
    checks: tuple[Check, ...] = ()
    checked: bool = False  # It has passed its checks; only delivery may be left.
    whole: bool = False  # Every segment is made and checked. On demand, that is later or never.

    @classmethod
    def of(cls, recipe: Recipe, source: str, trim: Trim) -> "Output":
        pipeline = "on_demand" if recipe.on_demand else recipe.pipeline
        output = cls(recipe=recipe, source=source, pipeline=pipeline, clip=trim)
        if clip := trim.clipped(recipe.clip_start, recipe.clip_seconds):
            return output.but(clip=clip)
        warning = f"The profile {recipe.name} was skipped, as its clip lies outside the trim."
        return output.but(skipped=True, warnings=(warning,))

    def afresh(self) -> "Output":
        """The same output with nothing planned or made."""
        kept = ("id", "pipeline", "priority", "recipe", "source", "clip", "in_background")
        return Output(**{name: getattr(self, name) for name in kept})

    @property
    def name(self) -> str:
        return self.recipe.name

    @property
    def hls(self) -> bool:
        return self.recipe.hls and not self.skipped

    @property
    def is_on_demand(self) -> bool:
        """Whether its steps encode only the opening, leaving the rest until a viewer asks."""
        return self.pipeline == "on_demand"

    @property
    def plan_id(self) -> str | None:
        return self.outline.plan_id if self.outline else None

    @property
    def window(self) -> Trim:
        """The part of the source that the output shows, whose start is the output's time 0."""
        return self.clip.but(start=self.clip.start + self.late_by)

    @property
    def is_good(self) -> bool:
        """Whether it has something to play."""
        return self.checked and not (self.skipped or self.recipe.follows)

    @property
    def streams(self) -> bool:
        """Whether the output's HLS can be played now."""
        is_open = self.hls and self.outline is not None and not self.needed_to_play
        return is_open and not self.recipe.follows and (self.checked or not self.state.stopped)

    @property
    def plays_in_browsers(self) -> bool:
        is_old = any(rung.codec == "mpeg4" for rung in self.renditions)
        return FORMATS[self.recipe.format].plays_in_browsers and not is_old

    @property
    def published(self) -> list[File]:
        """The files that viewers may fetch. The download is held back until the output is whole."""
        return [file for file in self.files if self.whole or file.role != "media"]

    @property
    def download(self) -> File | None:
        return next((file for file in self.published if file.role == "media"), None)

    @property
    def work_total(self) -> float:
        if not self.outline:
            return 1 if self.recipe.language else 0
        return self.outline.seconds * (1 + self.outline.own_steps)

    @property
    def stored_bytes(self) -> int:
        return self.segment_bytes + sum(file.stored_size for file in self.files)
