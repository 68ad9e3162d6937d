"""Converse's names for media types."""

_OFFICE = "application/vnd.openxmlformats-officedocument"

MEDIA_TYPES = {
    "image": {name: f"image/{name}" for name in ("png", "jpeg", "gif", "webp")},
    "document": {
        "pdf": "application/pdf",
        "csv": "text/csv",
        "doc": "application/msword",
        "docx": f"{_OFFICE}.wordprocessingml.document",
        "xls": "application/vnd.ms-excel",
        "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
        "html": "text/html",
        "txt": "text/plain",
        "md": "text/markdown",
    },
    "video": {
        **{name: f"video/{name}" for name in ("mp4", "mpeg", "webm")},
        "mkv": "video/x-matroska",
        "mov": "video/quicktime",
        "flv": "video/x-flv",
        "wmv": "video/x-ms-wmv",
        "three_gp": "video/3gpp",
    },
    "audio": {
        **{name: f"audio/{name}" for name in ("wav", "flac", "aac", "ogg", "opus")},
        "mp3": "audio/mpeg",
        "m4a": "audio/mp4",
    },
}
"""By the kind of block, and then by its `format`."""

BLOCK_OF = {
    media_type: (kind, name)
    for kind, formats in MEDIA_TYPES.items()
    for name, media_type in formats.items()
}
