"""File name extensions: which are not video, which are media, and which suit each container."""

import re

# Extensions that a folder import skips: subtitles, pictures, notes and the like. Any other file is
# tried as a video. The library page runs this pattern as JavaScript too.
NOT_VIDEO = re.compile(
    r"\.(srt|vtt|sbv|ttml|dfxp|ass|ssa|scc|sub|idx|txt|md|nfo|csv|json|xml|pdf|db|ini"
    r"|jpe?g|png|heic|webp|thm|xmp|aae|zip|part)",
    re.IGNORECASE,
)
_MEDIA_ENDING = re.compile(
    r"\.(mp[234g]|m4[av]|mov|qt|mk[av]|webm|avi|wm[av]|asf|f[l4]v|mpeg|m2ts|mts|ts|vob|3g[p2]"
    r"|og[agv]|opus|mxf|dv|gif|wav|flac|aac|aiff?|ac3)$",
    re.IGNORECASE,
)


def stem(name: str) -> str:
    """Strip a known media extension from a file name.

    Any other text after a dot is kept, because the name may be a title such as "Lesson 1.2".
    """
    return _MEDIA_ENDING.sub("", name)


# Maps ffprobe's name for a container format to the file extensions that suit it, separated by
# spaces. The first is the usual one.
_EXTENSIONS = {
    "mov": "mp4 mov m4v m4a qt 3gp 3g2 f4v",
    "matroska": "mkv webm mka",
    "mpegts": "ts m2ts mts",
    "mpeg": "mpg mpeg vob",
    "asf": "wmv wma asf",
    "ogg": "ogg ogv oga opus",
    "aiff": "aiff aif",
}


def with_extension(name: str, container: str | None) -> str:
    """Return the file name `name`, with its extension changed if it does not suit `container`.

    `container` is ffprobe's name for the uploaded file's format. The name and the format can
    disagree once the video has been renamed, or its file replaced.
    """
    fitting = _EXTENSIONS.get(container or "", container or "").split()
    if not fitting or name.rpartition(".")[2].lower() in fitting:
        return name
    return f"{stem(name)}.{fitting[0]}"
