"""Serializers, files, datasets and media parts."""

from chatspec.messages._files import read_dataset, read_messages, write_dataset, write_messages
from chatspec.messages._media import audio_part, file_part, image_part
from chatspec.messages._serializers import dump_messages, load_messages, pack_messages

__all__ = [
    "audio_part",
    "dump_messages",
    "file_part",
    "image_part",
    "load_messages",
    "pack_messages",
    "read_dataset",
    "read_messages",
    "write_dataset",
    "write_messages",
]
