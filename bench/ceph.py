"""A video's whole life on Ceph's S3 gateway, which checks signatures as moto does not.

It needs Debian's packages radosgw, ceph-mon and ceph-osd, and keeps the bucket in memory.
"""

import base64
import subprocess
import uuid
from contextlib import ExitStack, contextmanager

import boto3
import requests

from bench import common
from tests.harness import marked, media, speech, viewer
from tests.harness.servers import running
from tests.harness.service import Service, free_port, until

CONFIGURATION = """
[global]
fsid = {id}
mon host = {monitor}
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
run dir = {folder}
log file = {folder}/$name.log
crash dir = {folder}
mon data = {folder}/mon
osd data = {folder}/osd
rgw data = {folder}
osd objectstore = memstore
memstore device bytes = 2000000000
osd pool default size = 1
osd pool default pg num = 4
osd crush chooseleaf type = 0
mon data avail crit = 1
[osd]
public addr = 127.0.0.1
cluster addr = 127.0.0.1
[client]
"""
KEYS = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}


@contextmanager
def ceph(folder):
    """A client of a new cluster with one monitor, one store and one gateway."""
    configuration, port = folder / "ceph.conf", free_port()
    id, monitor = uuid.uuid4(), f"[v2:127.0.0.1:{free_port()}]"
    configuration.write_text(CONFIGURATION.format(id=id, monitor=monitor, folder=folder))
    (folder / "osd").mkdir()

    def command(line):
        return [*line.split(), "--conf", configuration]

    def run(line):
        subprocess.run(command(line), check=True, capture_output=True, timeout=40)

    with ExitStack() as daemons:

        def start(line):
            daemons.callback(daemons.enter_context(running(command(f"{line} -f"))).kill)

        run(f"monmaptool --create --addv a {monitor} --fsid {id} {folder}/map")
        run(f"ceph-mon -i a --mkfs --monmap {folder}/map")
        start("ceph-mon -i a")
        run("ceph osd create")
        run("ceph-osd -i 0 --mkfs")
        start("ceph-osd -i 0")
        run("radosgw-admin user create --uid a --display-name a --access-key test --secret test")
        with configuration.open("a") as file:
            file.write(f"rgw frontends = beast endpoint=127.0.0.1:{port}\n")
        start("radosgw")
        until(lambda: requests.get(f"http://127.0.0.1:{port}", timeout=20).ok)
        yield boto3.client("s3", endpoint_url=f"http://127.0.0.1:{port}", **KEYS)


def by_tus(service, file):
    data, tus = file.read_bytes(), {"Tus-Resumable": "1.0.0"}
    options = {
        "Upload-Length": str(len(data)),
        "Upload-Metadata": f"private {base64.b64encode(b'true').decode()}",
    }
    path = (
        service.call("POST", "/api/uploads", headers=tus | options)
        .headers["Location"]
        .removeprefix(service.url)
    )
    for start in range(0, len(data), step := 7_000_001):
        headers = {"Upload-Offset": str(start), "Content-Type": "application/offset+octet-stream"}
        reply = service.call("PATCH", path, data=data[start : start + step], headers=tus | headers)
    return reply.headers["Reelq-Video-Id"]


def holds(claim, is_true):
    common.say("ok" if is_true else "FAILED", claim=claim)
    assert is_true


def plays(page, video):
    page.goto(video["embed_url"])
    viewer.plays_past(page, 1)
    viewer.jump(page, 12)
    viewer.plays_past(page, 12.5)
    return True


def captions_reach(service, s3, folder):
    speech.write(sound := folder / "speech.wav", speech.readings(), pause=0.4)
    options = {
        "profile": '{"captions": "auto"}',
        "destination": "s3://site/talk",
        "private": "true",
    }
    service.when(
        service.upload(sound, **options),
        lambda video: video["profile_states"]["web-captions"]["state"] == "finished",
    )
    return b"young man" in s3.get_object(Bucket="site", Key="talk/transcript.txt")["Body"].read()


def rehearse(service, s3, page, source):
    def keys(bucket, prefix=""):
        return [
            each["Key"]
            for each in s3.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])
        ]

    holds("doctor misses the CORS rule", "no CORS header" in service.cli("doctor").stdout)
    rule = {"AllowedOrigins": ["*"], "AllowedMethods": ["GET"], "AllowedHeaders": ["*"]}
    s3.put_bucket_cors(Bucket="videos", CORSConfiguration={"CORSRules": [rule]})
    holds("doctor is content with it", service.cli("doctor").returncode == 0)

    stored_whole = '{"store_download": true}'
    video = service.convert(
        source, name="Ä b+c.mov", destination="s3://site/a b", profile=stored_whole
    )
    path = f"/api/videos/{video['id']}"
    holds("a form upload comes out right", marked.check(source, video["hls_url"]) == [])
    holds("it plays in a browser", plays(page, video))
    got, head = (
        requests.request(m, video["mp4_url"], allow_redirects=True) for m in ("GET", "HEAD")
    )
    holds("HEAD gives its length", int(head.headers["Content-Length"]) == len(got.content))
    holds("viewers use the public address", got.url.startswith("http://localhost:"))
    holds("a browser may keep it", "immutable" in got.headers["Cache-Control"])
    holds("a forged signature is refused", requests.get(got.url[:-8] + "0" * 8).status_code == 403)
    download = media.fetch(video["mp4_url"] + "?download").headers["Content-Disposition"]
    holds("a download has its name", "%C3%84%20b%2Bc" in download)
    delivered = s3.get_object(Bucket="site", Key="a b/video.mp4")["Body"].read()
    holds("it is delivered", delivered == got.content and "a b/master.m3u8" in keys("site"))

    private = service.finished(by_tus(service, source))
    stored = service.call("GET", f"/api/videos/{private['id']}/source").content
    holds("a tus upload is stored whole", stored == source.read_bytes())
    holds("a private video plays in a browser", plays(page, private))
    holds("its stitched download is right", marked.check(source, private["mp4_url"]) == [])
    holds("speech gets captions, which are delivered", captions_reach(service, s3, source.parent))

    service.json("PATCH", path, json={"private": True})
    until(lambda: not keys("videos", "media/"))
    holds("once it is private, its old URLs end", requests.get(got.url).status_code == 404)
    service.json("PUT", f"{path}/source", files={"file": source.read_bytes()})
    holds(
        "it plays once replaced",
        plays(page, service.when(video["id"], lambda v: not v["revision"])),
    )

    outputs = [{"url": "s3+us-east-1://site/z.mp4", "public": True}, {"url": "s3://site/z.m4a"}]
    job = service.json(
        "POST", "/api/v2/jobs", json={"input": "s3://site/a b/video.mp4", "outputs": outputs}
    )
    until(lambda: service.json("GET", f"/api/v2/jobs/{job['id']}/progress")["state"] == "finished")
    statuses = [requests.get(output["url"]).status_code for output in job["outputs"]]
    holds("a Zencoder output is public only if asked", statuses == [200, 403])

    for each in service.json("GET", "/api/videos")["videos"]:
        service.call("DELETE", f"/api/videos/{each['id']}")
    left = keys("videos", "media/") + keys("videos", "private/") + keys("videos", "videos/")
    holds("deleting leaves no file", left == [])
    holds("and no unfinished part", "Uploads" not in s3.list_multipart_uploads(Bucket="videos"))


if __name__ == "__main__":
    common.parser(__doc__, footage=False).parse_args()
    with common.workspace() as folder, ceph(folder) as s3:
        for bucket in ("videos", "site"):
            s3.create_bucket(Bucket=bucket)
        source = folder / "source.mov"  # It is large enough to be stored in several parts.
        noisy = f"-vf noise=alls=20:allf=t {media.X264} -qp 4 -c:a copy"
        media.ffmpeg(f"-i {marked.make(folder, 'ntsc', 14)} {noisy}", source)
        settings = {
            "storage": "s3://videos",
            "allow_buckets": "site",
            "speech_model": "openai/whisper-tiny",
            "AWS_ENDPOINT_URL": s3.meta.endpoint_url,
            "s3_public_url": s3.meta.endpoint_url.replace("127.0.0.1", "localhost"),
        }
        with (
            Service(folder / "service", **settings) as service,
            viewer.chromium() as browser,
            viewer.watched_page(browser) as page,
        ):
            rehearse(service, s3, page, source)
