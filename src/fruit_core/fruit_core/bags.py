"""A ROS 2 bag's messages, through `rosbags` and so without ROS."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from fruit_core.errors import InputError, blame
from fruit_core.images import IMAGE_SUFFIXES

_STORAGE_SUFFIXES = (".mcap", ".db3")


def is_bag(path: Path) -> bool:
    if path.is_dir():
        endings = {Path(file.name.removesuffix(".zstd")).suffix.lower() for file in path.iterdir()}
        described = (path / "metadata.yaml").exists()
        return not endings.isdisjoint(_STORAGE_SUFFIXES) and (described or endings.isdisjoint(IMAGE_SUFFIXES))
    return path.suffix in (*_STORAGE_SUFFIXES, ".bag", ".zstd") or path.name == "metadata.yaml"


class Bag:
    """Open inside `with`. Its folder, or one of its MCAP or SQLite files."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __enter__(self) -> Self:
        # rosbags fails on damaged files in every way there is.
        with blame(self.path, Exception):
            try:
                from rosbags.rosbag2 import Reader
                from rosbags.typesys import Stores, get_typestore
            except ModuleNotFoundError as error:
                raise InputError("reading a bag needs `pip install rosbags`") from error
            self._reader = Reader(self._storage())
            with blame("is damaged, or was not closed", Exception):
                self._reader.open()
        # The standard types that we read are the same in every ROS 2 release, and old bags don't describe theirs.
        self._types = get_typestore(Stores.ROS2_JAZZY)
        self.types: dict[str, str] = {link.topic: link.msgtype for link in self._reader.connections if link.msgcount}
        """The message type of each topic that has messages."""
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def messages(self, *topics: str | None) -> Iterator[tuple[str, float, Any]]:
        """Topic, seconds at which it was recorded, and message, in the order of recording."""
        # To rosbags, no connections means all of them.
        if links := [link for link in self._reader.connections if link.topic in topics]:
            with blame(f"{self.path}: is damaged", Exception):
                for link, nanoseconds, data in self._reader.messages(links):
                    yield link.topic, nanoseconds * 1e-9, self._types.deserialize_cdr(data, link.msgtype)

    def first(self, topic: str | None) -> Any:
        return next((message for _, _, message in self.messages(topic)), None)

    def _storage(self) -> Path:
        path = self.path
        path.stat()
        if path.suffix == ".bag" and path.is_file():
            raise InputError("is a ROS 1 bag; make a ROS 2 one of it with `rosbags-convert`")
        if path.name == "metadata.yaml" or path.suffix == ".zstd":
            path = path.parent
        if path.is_dir() and not (path / "metadata.yaml").exists():
            files = [file for file in path.iterdir() if file.suffix in _STORAGE_SUFFIXES]
            if len(files) != 1:
                raise InputError("has no metadata.yaml; make one with `ros2 bag reindex`, or name one of its files")
            return files[0]
        return path
