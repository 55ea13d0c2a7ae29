"""The web process: a Flask app under gunicorn and gevent."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flask import Flask


def create_app() -> "Flask":
    """Build the Flask app.

    `webapp.app` is imported inside this function so that importing the `webapp` package loads no
    networking code before `webapp.gunicorn` has applied gevent's monkey patches.
    """
    from webapp import app  # noqa: PLC0415

    return app.create()
