"""Video files, a frame at a time."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import cv2

from fruit_core.arrays import Array
from fruit_core.errors import InputError, blame
from fruit_core.images import quiet_opencv, refuse_oversized

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".mts", ".wmv"}


class Video:
    """Upright as a player shows it. Making one checks the file, and holds nothing open."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blame(path):
            path.open("rb").close()
            capture = self._open()
            found, first = capture.read()
            if not found:
                raise InputError("is damaged, or not a video that OpenCV can decode")
            self.height, self.width = first.shape[:2]
            refuse_oversized(self.width, self.height)
        self.unread = max(0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        """Frames that the header promises and that have not been met. Some formats only estimate their length."""

    def frames(self, every: int = 1) -> Iterator[tuple[int, float, Array]]:
        """The index, the seconds from the start and the RGB pixels of every `every`-th frame."""
        capture = self._open()
        for index in itertools.count():
            if not capture.grab():
                return
            self.unread -= 1
            if index % every == 0 and (bgr := capture.retrieve()[1]) is not None:
                yield index, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def _open(self) -> cv2.VideoCapture:
        quiet_opencv()
        # FFmpeg would take a relative name with a colon in it for a protocol.
        capture = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture
