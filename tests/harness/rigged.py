"""An ffmpeg whose chunk encodes a test can slow down or spoil."""

import shlex
from pathlib import Path

SCRIPT = """#!/bin/sh
for last; do :; done
case "$last" in */out/video.mp4) . {folder}/assembly ;; esac
case "$last" in *thumbnails.rgb) ;; *) exec ffmpeg "$@" ;; esac
out=$(dirname "$last")
echo "$*" | grep -o 'PTS-([-0-9]*)' >> {folder}/starts
first_frame=$(echo "$*" | sed 's/.*mod(n+\\([0-9]*\\).*/\\1/')
. {folder}/hook
exec ffmpeg $before "$@"
"""


class RiggedFfmpeg:
    def __init__(self, folder):
        self.folder, self.path = Path(folder), Path(folder, "ffmpeg")
        self.path.write_text(SCRIPT.format(folder=shlex.quote(str(folder))))
        self.path.chmod(0o755)
        self.reset()

    def reset(self):
        self.each_chunk("")
        self.each_assembly("")
        (self.folder / "starts").write_text("")

    def each_assembly(self, shell):
        """Runs before the download is made, at `$last`."""
        (self.folder / "assembly").write_text(shell)

    def each_chunk(self, shell):
        """Runs before the encode. It may use `$first_frame`, and `$out`, the scratch folder."""
        (self.folder / "hook.new").write_text(shell)
        (self.folder / "hook.new").replace(self.folder / "hook")

    def slow(self, speed=2):
        self.each_chunk(f"before='-readrate {speed}'")

    def hold_later_chunks(self):
        self.each_chunk("[ $first_frame = 0 ] || before='-readrate 0.1'")

    def once(self, shell):
        marker = shlex.quote(str(self.folder / "armed"))
        (self.folder / "armed").touch()
        self.each_chunk(f"if rm {marker} 2>/dev/null; then {shell}; fi")

    @property
    def starts(self):
        """One entry for each encode, the same for each try at one chunk."""
        return (self.folder / "starts").read_text().split()
