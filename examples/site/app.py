"""A small course site: private lessons that are uploaded, resumed and replaced.

    export REELQ_URL=http://127.0.0.1:8000 REELQ_TOKEN=$(reelq token create course)
    export REELQ_WEBHOOK_SECRET=$(reelq secret) $(reelq key create)
    flask --app examples/site/app.py run

On one machine, start reelq with REELQ_ALLOW_HOSTS=127.0.0.1 so that its webhooks get here.
It has no accounts, and a dictionary for a database. The comments say where yours come in.
"""

import os
import time
from typing import Any

import jwt
import requests
from flask import Flask, abort, render_template, request, url_for
from standardwebhooks import Webhook, WebhookVerificationError

REELQ = os.environ["REELQ_URL"]
app = Flask(__name__)
# Lessons by reelq's video id. No URLs are stored, because a private video's URLs expire.
lessons: dict[str, dict[str, Any]] = {}
progress: dict[str, dict[str, Any]] = {}  # A real site keeps progress per student.


def embed_url(video_id: str) -> str:
    """Sign a streaming-only embed URL locally, so that a page view needs no call to reelq."""
    claims = {"sub": video_id, "exp": int(time.time()) + 6 * 3600}
    key_id, secret = os.environ["REELQ_KEY_ID"], os.environ["REELQ_KEY_SECRET"]
    return f"{REELQ}/embed/{jwt.encode(claims, secret, headers={'kid': key_id})}"


def call_reelq(method: str, path: str, **options: Any) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['REELQ_TOKEN']}"}
    response = requests.request(method, REELQ + path, headers=headers, timeout=10, **options)
    if not response.ok:
        abort(app.make_response((response.json(), response.status_code)))
    return response.json()


@app.errorhandler(requests.RequestException)
def reelq_is_away(_: Exception) -> tuple[dict[str, Any], int]:
    return {"error": {"message": "The video service is not answering. Try again later."}}, 503


def remember(video: dict[str, Any]) -> dict[str, Any]:
    """Store a video as a lesson, unless a newer version is stored already.

    Webhooks may arrive twice or out of order, so `lock_version` decides which is newer.
    """
    if video["lock_version"] >= lessons.get(video["id"], {}).get("version", 0):
        work = video["revision"] or video  # During a replacement, `revision` has the state.
        lessons[video["id"]] = {
            "id": video["id"],
            "version": video["lock_version"],
            "title": video["name"],
            "playable": video["playable"],
            "busy": work["state"] not in ("finished", "failed", "cancelled"),
            "problem": (work["error"] or {}).get("message"),  # Show this only to the teacher.
        }
    return lessons[video["id"]]


@app.get("/")
def course() -> str:
    playable = [lesson for lesson in lessons.values() if lesson["playable"]]
    return render_template("course.html", lessons=playable, progress=progress)


@app.get("/lessons/<video_id>")
def lesson(video_id: str) -> str:
    """Show a lesson. A real site checks here that the student has paid."""
    found = lessons.get(video_id) or abort(404)
    return render_template("lesson.html", lesson=found, embed_url=embed_url(video_id))


@app.get("/lessons/<video_id>/progress")
def get_progress(video_id: str) -> dict[str, Any]:
    return progress.get(video_id, {"seconds": 0})


@app.put("/lessons/<video_id>/progress")
def save_progress(video_id: str) -> dict[str, Any]:
    seen, was_done = request.get_json(), progress.get(video_id, {}).get("done")
    progress[video_id] = {"seconds": float(seen["seconds"]), "done": was_done or seen["done"]}
    return progress[video_id]


@app.post("/tickets")
def ticket() -> dict[str, str]:
    """Get an upload ticket for the browser. A real site checks here that the user is a teacher."""
    if video_id := request.args.get("replaces"):
        terms: dict[str, Any] = {"replaces": video_id}
    else:
        terms = {"private": True, "webhook_url": url_for("webhook", _external=True)}
    return {"url": call_reelq("POST", "/api/tickets", json=terms)["url"]}


@app.get("/lessons/<video_id>/state")
def state(video_id: str) -> dict[str, Any]:
    """The upload page polls this for a lesson's state. It also makes up for a missed webhook."""
    return remember(call_reelq("GET", f"/api/videos/{video_id}"))


@app.post("/webhook")
def webhook() -> str:
    secret = os.environ["REELQ_WEBHOOK_SECRET"]
    try:
        event = Webhook(secret).verify(request.data, dict(request.headers))
    except WebhookVerificationError:
        abort(400)
    # Keep a deleted video as unplayable. Its deletion has the highest `lock_version`, so a late
    # webhook cannot bring it back.
    remember(event["data"] | ({"playable": False} if event["type"] == "video.deleted" else {}))
    return "ok"
