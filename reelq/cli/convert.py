"""`reelq convert`: run the service's pipeline on local files, with a private Redis and workers."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from reelq import capacity, log
from reelq.auth.links import Links, Right
from reelq.base import text
from reelq.cli import pidfile, service, supervisor
from reelq.ingest import intake
from reelq.ingest.options import UploadOptions
from reelq.library import actions, view
from reelq.playback import export
from reelq.settings import Settings, settings
from reelq.state import connection
from reelq.state.records import videos
from reelq.storage import storage
from reelq.storage.scratch import scratch
from reelq.workflow.task import State
from reelq.workflow.version import Source
from reelq.workflow.video import IdempotencyKey, Video

WORK_FOLDER = ".reelq"


def convert(files: Sequence[Path], output: Path, profiles: list[Any], workers: int | None) -> None:
    targets = _targets(files, output)
    work = _use_work_folder(output)
    service.require_programs()
    order = UploadOptions(profile=profiles)
    for profile in intake.choose_profiles(profiles):
        if profile.remote or profile.on_demand:
            raise click.ClickException(
                f"The profile {profile.name!r} needs the running service; use `reelq import`."
            )
    with (
        pidfile.holding(),
        (work / "reelq.log").open("ab") as output_log,
        supervisor.supervising(supervisor.private_redis(), output_log) as running,
    ):
        running.wait_for_redis()
        running.add(supervisor.pipeline(workers or capacity.workers()))
        connection.act_as(connection.COMMAND, waits_out_outages=True)
        service.connect()
        jobs = {
            _submit(file, order).id: target
            for target, file in targets.items()
            if not running.stopping
        }
        failures = _follow(jobs, running)
    if running.stopping:
        click.echo("Interrupted. Run the same command again to resume.", err=True)
        sys.exit(130)
    shutil.rmtree(work)
    sys.exit(bool(failures))


def _targets(files: Sequence[Path], output: Path) -> dict[Path, Path]:
    targets: dict[Path, Path] = {}
    for file in dict.fromkeys(files):
        target = output / (file.stem if file.stem.strip(".") else "video")
        if target in targets:
            raise click.UsageError(
                f"{targets[target]} and {file} would both be written to {target}."
            )
        if (
            target.is_file()
            or target.name == WORK_FOLDER
            or target.resolve() == file.resolve().parent
        ):
            raise click.UsageError(
                f"Writing to {target} could overwrite {file}; choose another -o."
            )
        targets[target] = file
    return targets


def _use_work_folder(output: Path) -> Path:
    """Point reelq's settings at a work folder inside `output`, and return that folder.

    The environment may hold the settings of a running reelq service. Its profiles file and speech
    models are reused, but its Redis, storage, public URL and webhook URL are dropped.
    """
    os.environ["REELQ_MODELS"] = str(Settings().models_folder)
    if (profiles := Settings().profiles_file).exists():
        os.environ["REELQ_PROFILES"] = str(profiles)
    for name in ("REDIS_URL", "REELQ_STORAGE", "REELQ_PUBLIC_URL", "REELQ_WEBHOOK_URL", "DYNO"):
        os.environ.pop(name, None)
    os.environ["REELQ_DATA"] = str(output.resolve() / WORK_FOLDER)
    os.environ.setdefault("REELQ_LOG_LEVEL", "warning")
    # A user is waiting at the terminal, so give up on an outage after only a few attempts.
    os.environ.setdefault("REELQ_MAX_OUTAGE_ATTEMPTS", "5")
    settings.cache_clear()
    log.configure()
    return settings().data


def _submit(file: Path, order: UploadOptions) -> Video:
    draft = intake.draft(order, Source(), name=file.name)
    facts = file.stat()
    identity = repr(
        (
            str(file.resolve()),
            facts.st_size,
            facts.st_mtime_ns,
            draft.video.live.trim,
            draft.profiles,
        )
    )
    draft = draft.but(once=IdempotencyKey(key=text.digest(identity)))
    intake.require_size(facts.st_size)
    with scratch() as folder:
        (folder / "link").symlink_to(file.resolve())
        video = intake.accept(draft, folder / "link")
    return actions.retry(video.id) if video.state is State.FAILED else video


def _follow(jobs: dict[str, Path], running: supervisor.Supervisor) -> int:
    failures, total = 0, len(jobs)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False
    ) as bar:
        task = bar.add_task(f"Converting {total} {'file' if total == 1 else 'files'}", total=total)
        while jobs and not running.stopping:
            under_way = 0.0
            for video in videos.load_many(list(jobs)[:50]):
                if video.state.settled and not video.has_work:
                    _write(video, jobs.pop(video.id))
                    failures += video.state is not State.FINISHED
                elif video.started_at:
                    under_way += view.live(video).progress
            bar.update(task, completed=total - len(jobs) + under_way, refresh=True)
            running.pause(0.1 if jobs else 0)
    return failures


def _write(video: Video, target: Path) -> None:
    """Write a video's files into `target`, and print its warnings and errors.

    `video.json` is written last, so if it says "finished", every other file is there.
    """
    target.mkdir(parents=True, exist_ok=True)
    if video.state is State.FINISHED:
        _remove_earlier_segments(target)
        for file in export.files(video):
            _save(file, target / file.name)
    shown = view.show(video).but(embed_url=None).model_dump_json()
    document = json.loads(shown.replace(Links(video).play("", Right.DOWNLOAD), ""))
    (target / "video.json").write_text(json.dumps(document, indent=2) + "\n")
    for warning in view.warnings(video):
        click.echo(f"{video.name}: warning: {warning}", err=True)
    for output in video.live_outputs:
        if output.error and output.error != video.error:
            click.echo(f"{video.name}: {output.name}: {output.error.message}", err=True)
    if video.error:
        click.echo(f"{video.name}: {video.error.message} ({video.error.code})", err=True)
    else:
        click.echo(f"{video.name} -> {click.format_filename(target)}")


def _save(file: export.Exported, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    if file.is_stored_as_it_is:
        with suppress(OSError):  # The file system may have no hard links.
            path.hardlink_to(storage().locate(file.key))
            return
    with path.open("wb") as copy:
        copy.writelines(file.content())


def _remove_earlier_segments(target: Path) -> None:
    if (target / "video.json").exists():
        for kind in ("chunk", "sound"):
            for folder in target.glob(f"*-{kind}-[0-9]*-{'[0-9a-f]' * 10}"):
                shutil.rmtree(folder)
