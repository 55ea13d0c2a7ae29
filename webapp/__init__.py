"""The web process: a Flask app under gunicorn and gevent."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flask import Flask


def create_app() -> "Flask":
    """Build the app. The import is late so that `webapp.gunicorn` can monkey-patch first."""
    from webapp import app  # noqa: PLC0415

    return app.create()
