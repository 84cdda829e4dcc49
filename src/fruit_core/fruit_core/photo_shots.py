"""Photos on disk, with the depth maps and poses that match them by stem."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from fruit_core.arrays import Array
from fruit_core.camera import Camera
from fruit_core.depth import DepthImage
from fruit_core.depth_files import DEPTH_SUFFIXES, check_unit, depth_size, read_depth
from fruit_core.errors import InputError, blame
from fruit_core.images import read_photo, upright_size
from fruit_core.pose_files import POSE_SUFFIXES, read_poses
from fruit_core.shots import Lens, Shot


class PhotoShots:
    """Each file is checked as it is added, so that a bad one doesn't end a long run near its end."""

    def __init__(self, names: Sequence[str], lens: Lens) -> None:
        self._sizes = {name: upright_size(Path(name)) for name in names}
        self._cameras: dict[str, Camera | None] = {}
        for name, size in self._sizes.items():
            with blame(name):
                self._cameras[name] = lens(*size)
        self._poses: dict[str, Array] = {}
        self._depths: dict[str, Path] = {}
        self._depth_scale: float | None = None

    def add_poses(self, source: Path, unit: str | None = None) -> None:
        files = self._matches(source, POSE_SUFFIXES, "pose")
        self._poses = dict(zip(files, read_poses(list(files.values()), unit), strict=True))

    def add_depth(self, source: Path, metres_per_unit: float | None = None) -> None:
        self._depths, self._depth_scale = self._matches(source, DEPTH_SUFFIXES, "depth"), metres_per_unit
        for name, path in self._depths.items():
            self._depth_camera(name, Camera.assumed(*self._sizes[name]), *depth_size(path))
        check_unit(list(self._depths.values()), metres_per_unit)

    def read(self, name: str) -> Shot:
        rgb, assumed = read_photo(name)
        camera = self._cameras[name] or assumed
        return Shot(name, rgb, camera, self._depth(name, camera) if self._depths else None, self._poses.get(name))

    def _depth(self, name: str, camera: Camera) -> DepthImage:
        metres = read_depth(self._depths[name], self._depth_scale)
        return DepthImage(metres, self._depth_camera(name, camera, metres.shape[1], metres.shape[0]))

    def _depth_camera(self, name: str, camera: Camera, width: int, height: int) -> Camera:
        try:
            return camera.resized(width, height)
        except InputError:
            raise InputError(
                f"{self._depths[name]}: is {width}x{height} but {name} is {camera.width}x{camera.height}, another "
                "aspect; depth must be aligned to the upright colour image"
            ) from None

    def _matches(self, source: Path, suffixes: Sequence[str], kind: str) -> dict[str, Path]:
        photos = {name: Path(name).resolve() for name in self._sizes}
        if not source.is_dir():
            with blame(source):
                source.stat()
            if len(photos) > 1:
                raise InputError(f"{source}: is one {kind} file for {len(photos)} images; name a folder")
            return dict.fromkeys(photos, source)
        by_stem, taken = defaultdict(list), set(photos.values())
        for file in sorted(source.glob("[!.]*")):
            if file.suffix.lower() in suffixes and file.is_file() and file.resolve() not in taken:
                by_stem[file.stem].append(file)
        if missing := [name for name in photos if Path(name).stem not in by_stem]:
            more = f" and {len(missing) - 1} more" if missing[1:] else ""
            raise InputError(
                f"{source}: no {kind} file for {missing[0]}{more}; "
                f"it must be named {Path(missing[0]).stem} with one of {', '.join(filter(None, suffixes))}"
            )
        owners: dict[str, str] = {}
        for name, photo in photos.items():
            stem = Path(name).stem
            if len(by_stem[stem]) > 1:
                raise InputError(f"{name}: {' and '.join(map(str, by_stem[stem]))} could each be its {kind}")
            if photos[owners.setdefault(stem, name)] != photo:
                raise InputError(f"{owners[stem]} and {name} share a stem, so {source} can't tell their {kind}s apart")
        return {name: by_stem[Path(name).stem][0] for name in photos}
