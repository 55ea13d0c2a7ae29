"""The API keeps to its OpenAPI description, and clients generated from that work."""

import json
import re
import shutil
import subprocess

import pytest

from tests.harness.servers import serving
from tests.harness.service import BIN, ROOT, TOKEN, Service


def test_the_api_keeps_to_its_description(tmp_path, clip):
    """With no worker nothing is fetched; with no scheduler no webhook is sent."""
    with Service(tmp_path, workers=0) as service:
        [scheduler] = service.processes("scheduler")
        scheduler.suspend()
        video_id = service.upload(clip)
        (tmp_path / "schemathesis.toml").write_text(f'[parameters]\nvideo_id = "{video_id}"\n')
        checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
        options = [
            "--checks",
            checks,
            "--max-examples",
            "15",
            "--seed",
            "1",
            "--phases",
            "fuzzing",
            "--exclude-method",
            "DELETE",
            "--exclude-operation-id",
            "append_to_upload",  # Schemathesis cannot write its media type.
        ]
        command = [BIN / "schemathesis", "run", f"{service.url}/api/openapi.json"]
        done = subprocess.run(
            [*command, "-H", f"Authorization: Bearer {TOKEN}", *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        scheduler.kill()
    assert done.returncode == 0, done.stdout


def test_the_description_explains_every_field_of_a_video_and_starts_with_uploads(service):
    document = service.json("GET", "/api/openapi.json")
    fields = document["components"]["schemas"]["VideoView"]["properties"]
    assert [name for name, field in fields.items() if not field.get("description")] == []
    assert (document["tags"][0]["name"], next(iter(document["paths"]))) == ("Upload", "/api/videos")
    assert {"/api/uploads/{upload_id}", "/api/tickets/{ticket}"} < document["paths"].keys()


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_a_generated_client_takes_a_video_through_its_life(real_service, clip, tmp_path, language):
    def run(*command):
        env = real_service.env | {"PATH": f"{BIN}:{tools}:{real_service.env['PATH']}"}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done
        # The Python generator does not know tus's media type.
        assert set(re.findall(r"WARNING parsing (\w+ \S+)", done.stderr)) <= {
            "PATCH /api/uploads/{upload_id}"
        }
        return done.stdout

    clients = ROOT / "tests/clients"
    tools = clients / "node_modules/.bin"
    (tmp_path / "openapi.json").write_text(real_service.call("GET", "/api/openapi.json").text)
    if language == "python":
        run("openapi-python-client", "generate", "--path", "openapi.json", "--meta", "none")
        life = ["python", shutil.copy(clients / "life.py", tmp_path)]
    else:
        (tmp_path / "node_modules").symlink_to(clients / "node_modules")
        run("openapi-typescript", "openapi.json", "-o", "reelq.d.ts")
        shutil.copy(clients / "life.mts", tmp_path)
        run(
            "tsc",
            "--strict",
            "--skipLibCheck",
            "--module",
            "nodenext",
            "--types",
            "node",
            "life.mts",
        )
        life = ["node", "life.mjs"]
    assert json.loads(run(*life, real_service.url, TOKEN, clip)) == [
        "Renamed",
        True,
        ["small"],
        True,
        404,
    ]


def test_every_example_in_the_api_docs_is_accepted(service, clip):
    described = service.json("GET", "/api/openapi.json")
    tried = []
    with serving(clip) as site:
        for path, methods in described["paths"].items():
            for method, operation in methods.items():
                body = isinstance(operation, dict) and operation.get("requestBody", {}).get(
                    "content", {}
                ).get("application/json")
                if not body:
                    continue
                example = described["components"]["schemas"][
                    body["schema"]["$ref"].rpartition("/")[2]
                ]["example"]
                video_id = service.convert(clip)["id"] if "{video_id}" in path else ""
                if "captions/" in path:
                    service.add_captions(video_id, "en")
                sent = json.dumps(example).replace("https://example.com", site.url)
                reply = service.call(
                    method,
                    path.format(video_id=video_id, name="captions-en.vtt"),
                    json=json.loads(sent),
                )
                # Only the speech model may be lacking here.
                assert reply.ok or "speech_model" in reply.text, (method, path, reply.text)
                service.call("DELETE", f"/api/videos/{video_id or reply.json().get('id')}")
                tried.append(path)
    assert len(tried) > 10
