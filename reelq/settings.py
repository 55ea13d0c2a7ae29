"""Everything an operator can set, read from the environment. docs/settings.md lists it."""

import base64
import fcntl
import hashlib
import hmac
import ipaddress
import os
import re
import secrets
import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import AliasChoices, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from reelq.base import urls
from reelq.base.errors import BadInput, name_the_fields
from reelq.planning.catalog import BUILT_IN, Catalog, define
from reelq.workflow.task import RetryPolicy

LONGEST_SOCKET_PATH = 100
_TOKEN_FILE = "token"


def _is_blank(secret: str) -> bool:
    """Whether a secret has only spaces and invisible characters.

    A token file can hold such characters by accident: NULs after a crash, or an editor's BOM.
    """
    return not any(character.isprintable() and character != " " for character in secret)


def _read_or_make_token(path: Path) -> str:
    """Read the API token, or create it, under a lock so that all processes get the same token."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        if _is_blank(file.read()):
            path.chmod(0o600)
            path.write_text(f"{secrets.token_hex(24)}\n")
            os.fsync(file.fileno())
        return path.read_text().strip()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="REELQ_", env_ignore_empty=True)

    data: Path = Field(Path("reelq-data"), validate_default=True)
    token: str | None = None
    secret: str | None = None
    redis_url: str | None = Field(None, validation_alias="REDIS_URL")
    redis_tls: Literal["verify", "self-signed"] = "verify"
    redis_max_clients: int | None = Field(None, gt=0)
    storage: str | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, validation_alias=AliasChoices("PORT", "REELQ_PORT"))
    web_processes: int = Field(1, ge=1)
    drain_seconds: float = Field(0, ge=0)
    public_url: str | None = None
    s3_public_url: str | None = None
    cdn_url: str | None = None
    private_cdn_url: str | None = None
    webhook_url: str | None = None
    count_views: bool = True
    proxies: int = Field(0, ge=0)
    allow_hosts: str = ""
    allow_buckets: str = ""
    profiles: Path | None = None
    speech_model: str = "openai/whisper-small"
    models: Path | None = None
    remote_url: str | None = None
    remote_key: str = ""
    remote_secondary_url: str | None = None
    remote_retry_seconds: float = Field(60, gt=0)
    remote_poll_seconds: float = Field(10, gt=0)
    remote_reads_per_minute: int = Field(60, gt=0, le=50_000)
    http_timeout_seconds: float = Field(30, gt=0)
    min_bytes_per_second: int = Field(1000, gt=0)

    max_attempts: int = Field(5, ge=1)
    max_outage_attempts: int = Field(60, ge=1)
    backoff_seconds: float = Field(2, ge=0)
    max_backoff_seconds: float = Field(300, ge=0)
    timeout_scale: float = Field(1, gt=0)
    stall_seconds: float = Field(20, gt=0)
    lease_seconds: float = Field(5, ge=1)

    max_bytes: int = Field(100 * 10**9, gt=0)
    max_seconds: float = Field(24 * 3600, gt=0)
    max_pixels: int = Field(8192 * 8192, gt=0)
    max_tracks: int = Field(100, gt=0)
    max_memory_bytes: int = Field(8 * 2**30, gt=0)
    min_free_bytes: int = Field(2**30, ge=0)
    on_demand_pace: float = Field(3, gt=0)
    rate_limit: str = "6000/minute"
    sign_in_limit: str = "20/minute"

    signed_url_seconds: int = Field(6 * 3600, gt=0)
    keep_uploads_hours: float = Field(24, gt=0)
    keep_sources_days: float | None = Field(None, ge=0)
    keep_cache_days: float = Field(30, gt=0)
    keep_failed_days: float | None = Field(None, ge=0)

    ffmpeg: str = "ffmpeg"
    ffprobe: str = "ffprobe"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False

    @field_validator("data")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    @field_validator("port", mode="before")
    @classmethod
    def _not_a_service_link(cls, port: Any) -> Any:
        """Ignore the `REELQ_PORT=tcp://…` that Kubernetes sets for a Service named reelq."""
        return cls.model_fields["port"].default if str(port).startswith("tcp://") else port

    @field_validator("webhook_url")
    @classmethod
    def _http(cls, url: str | None) -> str | None:
        try:
            return url and urls.check(url, "")
        except BadInput:
            raise ValueError("must be an http or https URL") from None

    @field_validator("token", "secret")
    @classmethod
    def _not_blank(cls, secret: str | None) -> str | None:
        if secret is not None and _is_blank(secret):
            raise ValueError("is blank, so anyone could guess it. Give it a value, or unset it")
        return secret

    @field_validator("public_url", "s3_public_url", "cdn_url", "private_cdn_url")
    @classmethod
    def _base_of_urls(cls, url: str | None) -> str | None:
        if url is not None and not re.fullmatch(r"https?://[^/?#\s]+(/[\w.~/-]*)?", url, re.ASCII):
            raise ValueError("must look like https://example.com or https://example.com/video")
        return url and url.rstrip("/")

    @field_validator("allow_hosts")
    @classmethod
    def _networks_parse(cls, hosts: str) -> str:
        for entry in hosts.split(","):
            if "/" in entry:
                ipaddress.ip_network(entry.strip(), strict=False)
        return hosts

    def folder(self, name: str = "") -> Path:
        self.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.data / name).mkdir(exist_ok=True)
        return self.data / name

    @cached_property
    def api_token(self) -> str:
        return self.token or _read_or_make_token(self.folder() / _TOKEN_FILE)

    @property
    def has_secret(self) -> bool:
        """Whether a secret or API token already exists, from which `key` can derive keys.

        If neither exists, calling `key` would create a new API token as a side effect.
        """
        return bool(self.secret or self.token) or (self.data / _TOKEN_FILE).exists()

    def key(self, purpose: str) -> bytes:
        """Derive a key for one purpose, such as "webhooks", from the service's secret or API token.

        Every process with the same settings derives the same key.
        """
        return hmac.digest((self.secret or self.api_token).encode(), purpose.encode(), "sha256")

    @property
    def webhook_secret(self) -> str:
        return "whsec_" + base64.b64encode(self.key("webhooks")).decode()

    @property
    def redis_socket(self) -> Path:
        path = self.data / "redis.sock"
        # Fall back to /tmp if the path is too long for a socket, or has characters that would break
        # a URL or Redis's CLIENT LIST, which is split at spaces.
        if len(bytes(path)) <= LONGEST_SOCKET_PATH and not re.search(r"[?#%=\s]", str(path)):
            return path
        digest = hashlib.sha256(self.key("socket") + bytes(path)).hexdigest()[:20]
        return Path("/tmp", f"reelq-{digest}.sock")

    @property
    def redis_address(self) -> str:
        address = self.redis_url or f"unix://{self.redis_socket}"
        if self.redis_tls == "self-signed" and address.startswith("rediss:"):
            address += f"{'&' if '?' in address else '?'}ssl_cert_reqs=none"
        return address

    @property
    def local_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @cached_property
    def path_prefix(self) -> str:
        """The path under which a proxy offers the service, such as /video."""
        return urlsplit(self.public_url or "").path

    @property
    def slow_seconds(self) -> float:
        """How many seconds a transfer may stay below `min_bytes_per_second` before it is cut off.

        It is twice the HTTP timeout, so that a transfer can survive one pause as long as that
        timeout.
        """
        return 2 * self.http_timeout_seconds

    @property
    def retry_policy(self) -> RetryPolicy:
        return RetryPolicy(
            max_attempts=self.max_attempts,
            max_outage_attempts=self.max_outage_attempts,
            backoff_seconds=self.backoff_seconds,
            max_backoff_seconds=self.max_backoff_seconds,
            remote_seconds=self.remote_retry_seconds,
        )

    @property
    def models_folder(self) -> Path:
        return (self.models or self.data / "models").expanduser().resolve()

    @property
    def profiles_file(self) -> Path:
        return (self.profiles or self.data / "profiles.toml").resolve()

    @cached_property
    def catalog(self) -> Catalog:
        """The encoding profiles by name: the built-in ones, plus those in the operator's file.

        A profile in the file replaces a built-in profile of the same name.
        """
        is_there = self.profiles or self.profiles_file.exists()
        return read_profiles(self.profiles_file) if is_there else BUILT_IN


@cache
def settings() -> Settings:
    try:
        chosen = Settings()
    except ValidationError as error:
        raise SystemExit(f"A REELQ_ setting is wrong. {name_the_fields(error.errors())}") from None
    if "DYNO" in os.environ:
        shared = {
            "REELQ_STORAGE (an s3:// URL)": (chosen.storage or "").startswith("s3://"),
            "REELQ_TOKEN": chosen.token,
            "REDIS_URL": chosen.redis_url,
        }
        if missing := [name for name, value in shared.items() if not value]:
            raise SystemExit(
                "Each dyno has its own disk and loses it daily, so videos would be lost. "
                f"Set {' and '.join(missing)}."
            )
    return chosen


def read_profiles(path: Path) -> Catalog:
    known = dict(BUILT_IN)
    try:
        for name, options in tomllib.loads(path.read_text("utf-8-sig")).items():
            if not isinstance(options, dict):
                raise ValueError(f"{name} must be under a [profile-name] heading")
            options = _with_image(options, path.parent) | {"name": name}
            # Store only the options that the profile sets, without defaults, so that a video which
            # is given this profile can keep its own values for the others.
            known[name] = define(options, known, name).model_dump(exclude_unset=True)
    except (OSError, ValueError, BadInput) as error:
        raise SystemExit(f"reelq cannot use {path}: {error}") from None
    return known


def _with_image(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Replace a watermark's image path, relative to `folder`, with the file's content in base64."""
    match options:
        case {"watermark": {"image": str(name)} as watermark}:
            image = base64.b64encode((folder / name).read_bytes()).decode()
            return options | {"watermark": {**watermark, "image": image}}
    return options
