"""The web process: a Flask app under gunicorn and gevent."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flask import Flask


def create_app() -> "Flask":
    """The app is imported late, because `webapp.gunicorn` must patch the standard library first."""
    from webapp import app  # noqa: PLC0415

    return app.create()
