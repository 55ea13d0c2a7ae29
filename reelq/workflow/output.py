"""Records that describe an output: what one encoding profile makes of (part of) a source file."""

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
# Chunks that start within this many seconds of an output's beginning are encoded ahead of other
# videos' later chunks, so that playback can start soon.
OPENING_SECONDS = 20
# Downloading the speech model counts as this fraction of a transcription's reported progress.
MODEL_SHARE = 0.1


class Recipe(Record):
    """The few settings of an encoding profile that are kept in the video's JSON record.

    The complete profile is in another field of the video's Redis hash, and is found by `digest`. It
    is kept apart because it can contain a watermark image of up to a megabyte, and the record is
    rewritten at every step.
    """

    name: str
    digest: str
    pipeline: str
    format: Format = "mp4"
    hls: bool = False
    dash: bool = False
    # True if segments are encoded only when viewers request them. It is set to False when the
    # output is to be encoded in full after all.
    on_demand: bool = False
    optional: bool = False
    # The name of another profile whose output must pass its checks before this one starts. For
    # example, automatic captions wait for the encode that they belong to.
    follows: str | None = None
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
        """The settings of a separate output that makes automatic captions for this profile."""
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
    """The profile's JSON, as it is stored in Redis and hashed to identify the profile.

    The `captions` option is left out: automatic captions are a separate output, so turning them on
    or off must not make the encode look changed.
    """
    return profile.model_dump_json(exclude={"captions"}, exclude_defaults=True)


def recipes_of(profiles: Sequence[Profile]) -> list[Recipe]:
    """The settings of each output to make: one per profile, plus one for automatic captions.

    A video gets at most one output of automatic captions. That output waits for the encode of the
    first profile that enables captions.
    """
    recipes = [Recipe.of(profile) for profile in profiles]
    for profile in [profile for profile in profiles if profile.captions][:1]:
        speech = Recipe.of(profile).transcription(profile.captions or "")
        if any(recipe.name == speech.name for recipe in recipes):
            raise BadInput("invalid_profile", f"profile.name: {speech.name!r} is used twice")
        recipes.append(speech)
    return recipes


class Makeup(Record):
    """A downloadable file's codecs and bitrates. Audio fields describe its first audio track."""

    video_kbps: int | None = None
    audio_codec: str | None = None
    channels: int | None = None
    sample_rate: int | None = None
    audio_kbps: int | None = None
    md5: str | None = None
    # Set for MPEG-TS outputs: the codecs and peak bitrate to declare in an HLS master playlist.
    codecs: str = ""
    peak_bitrate: int = 0


class Stitches(Record):
    """Describes the compact file that is stored in place of a downloadable MP4.

    To save space, the compact file omits the MP4's bytes that the HLS segments already hold (see
    `packaging/stitching.py`). The MP4 is put together again when it is requested.
    """

    size: int
    head: int  # The length of the MP4 header, with which the stored file starts.
    # The offset, in the stored file, of the list of byte ranges from which the MP4 is rebuilt.
    pattern_at: int


class File(Record):
    """An output's file that viewers fetch by name, as opposed to a segment."""

    # `<folder>/<name>` within the video's media folder in storage. Each run of a step writes to a
    # folder of its own.
    path: str
    size: int
    role: Role
    label: str = ""  # For an image: its dimensions, such as "1280x720".
    makeup: Makeup | None = None
    has_chapters: bool = False  # True if this download embeds the chapters of the source file.
    # Set if this MP4 is not stored at `path`, but is rebuilt on request from the HLS segments and a
    # compact file (see `playback/stitches.py`).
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
        """For a still image: the `prefix` of the entry in the profile's `stills` that produced it.

        That is the file's name up to the last `_`.
        """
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
    """The intermediate files of a transcription, which splits the audio into `parts` pieces.

    The files are stored in folders beside the source file, where viewers cannot reach them.
    """

    folder: str  # The storage folder that holds the audio of all the pieces.
    parts: int
    start: float = 0  # The time in the source, in seconds, at which the extracted audio starts.
    # Maps the index of each transcribed piece of audio to the storage folder that holds its words.
    heard: dict[int, str] = Field(default_factory=dict)

    @property
    def share_done(self) -> float:
        return MODEL_SHARE + (1 - MODEL_SHARE) * len(self.heard) / max(self.parts, 1)


class RemoteJob(Record):
    """A job at an external encoding service, which makes one output.

    This is saved before the job is submitted, so until `id` is set the job may or may not exist.
    """

    pass_through: str
    asked_at: float
    id: int | None = None
    done: bool = False


class Outline(Record):
    """A summary of an output's encoding plan: the counts that decide which steps to run.

    It is kept in the video's record, so that scheduling never has to load the full plan.
    """

    plan_id: str = ""
    seconds: float = 0
    source_seconds: float = 0  # The latest time in the source that a step may have to read.
    chunks: int = 0
    opening_chunks: int = 0
    # For an on-demand output: how many chunks are encoded up front, before any viewer comes.
    chunks_ahead: int = 1
    segments: int = 0  # The number of segments in each rendition.
    longest_segment: float = 0  # In seconds.
    # How many pixels are decoded and encoded for the largest chunk. Every chunk's timeout is
    # computed from this number.
    chunk_pixels: int = 0
    # The number of pixels to encode again if the downloadable file needs another codec, or else 0.
    recoded_pixels: int = 0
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
            # A profile with `joins` only adds AV1 renditions to another profile's output. Playback
            # can start without those renditions, so their first chunks get no priority.
            opening_chunks=0 if plan.profile.joins else opening,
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
    # The inputs: profile settings, the source's id, and the time range to encode. They identify the
    # output, so changing one means making a new output.
    recipe: Recipe
    source: str
    clip: Trim = WHOLE

    # True if the video can be `finished` while this output is still being made. That is so if this
    # output will replace one that already plays, or if it was encoded on demand and its remaining
    # segments are now being encoded.
    in_background: bool = False
    # True if nothing is made, because the source or the trim does not suit the profile.
    skipped: bool = False
    # A summary of the encoding plan. None until the output is planned.
    outline: Outline | None = None
    remote_job: RemoteJob | None = None
    speech: Speech | None = None
    seconds: float | None = None
    # How many seconds after `clip.start` the output really starts in the source. For example, an
    # audio-only output starts late if the source's audio does.
    late_by: float = 0
    renditions: tuple[Rendition, ...] = ()
    # The names of the steps that must still finish before the HLS stream can play. They encode the
    # first video chunk and the first part of each audio track.
    needed_to_play: tuple[str, ...] = ()
    # Progress so far: seconds of video processed or, for a transcription, a fraction from 0 to 1.
    work_done: float = 0
    segment_bytes: int = 0
    files: tuple[File, ...] = ()
    # Captions and chapters that this output's steps have made. They move to `Video.tracks` once the
    # output is served to viewers.
    tracks: tuple[Track, ...] = ()
    checks: tuple[Check, ...] = ()
    # True once the output has passed its quality checks. It may not have been copied to the video's
    # destinations yet.
    checked: bool = False
    # True once every segment is encoded and checked. An on-demand output is `checked` once its
    # first few seconds are encoded, and may never become `whole`.
    whole: bool = False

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
        """Whether only the first seconds are encoded up front, and the rest as viewers watch."""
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
        """Whether this output has passed its checks and can be played by itself.

        Automatic captions and extra AV1 renditions only add to another output, so they cannot be
        played by themselves.
        """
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
        """The files that viewers may fetch.

        The downloadable file (role `media`) is held back until every segment is made and checked.
        """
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
