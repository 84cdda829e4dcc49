"""A differentiable renderer for small crops, in torch, so that it runs on a CPU or with CUDA.

Its derivatives are analytic. Every pixel and every point of the outline knows the surface point that it shows, and so
how it moves with pose and shape (`rows.normal_equations`). That gives Gauss-Newton steps with no backward pass.
Image coordinates run from -1 to 1 across a crop, as `grid_sample` takes them.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from pear_capture.annotation.scans import Shell

_DEPTH_STEPS = 1e6
_CLEAR = 1.3
"""A point is on the outline if nothing is drawn this many pixels outside it."""


class Model(NamedTuple):
    vertices: Tensor
    faces: Tensor
    normals: Tensor
    edges: Tensor
    fleshy: Tensor

    @classmethod
    def of(cls, shell: Shell, device: torch.device) -> "Model":
        vertices, normals = (torch.tensor(each, device=device).float() for each in (shell.vertices, shell.normals))
        faces, edges = (torch.tensor(each, device=device).long() for each in (shell.faces, shell.edges))
        return cls(vertices, faces, normals, edges, torch.tensor(shell.fleshy, device=device))

    def displaced(self, offsets: Tensor) -> "Model":
        def rough_normals(vertices: Tensor) -> Tensor:
            a, b, c = vertices[self.faces.T]
            areas = torch.linalg.cross(b - a, c - a).repeat_interleave(3, 0)
            return normalize(torch.zeros_like(vertices).index_add_(0, self.faces.flatten(), areas))

        # Its own normals are from a finer mesh, so they are turned and not replaced.
        turned = self.normals + rough_normals(self.vertices + offsets) - rough_normals(self.vertices)
        return self._replace(vertices=self.vertices + offsets, normals=normalize(turned))


class Samples(NamedTuple):
    """Points on the surface, in the frame of the image that shows each, sorted by image."""

    image: Tensor
    point: Tensor
    normal: Tensor
    vertex: Tensor
    """One beside it."""

    def where(self, chosen: Tensor) -> "Samples":
        return Samples(*(column[chosen] for column in self))


class Rendering(NamedTuple):
    slots: Tensor
    """(n, side, side): each pixel's row in `surface`, or -1."""
    surface: Samples
    on_model: Tensor
    """`surface.point` in the model's frame."""
    outline: Samples
    """Exact, not rounded to pixels."""

    def slot_at(self, image: Tensor, places: Tensor) -> Tensor:
        return nearest(self.slots, image, places)


def render(model: Model, T_view_model: Tensor, half_span: Tensor, side: int) -> Rendering:
    """One image for each pose (n, 4, 4). `half_span` (n,) is the tangent of half the field of view."""
    R, t = T_view_model[:, :3, :3], T_view_model[:, :3, 3]
    points, normals = model.vertices @ R.mT + t[:, None], model.normals @ R.mT
    pixels = (project(points, half_span[:, None]) + 1) * (side / 2) - 0.5
    covered, face, shares = rasterise(pixels, points[..., 2], model.faces, side, side)
    image, corners = covered // side**2, model.faces[face]
    flat = corners + len(model.vertices) * image[:, None]

    def blended(table: Tensor, rows: Tensor) -> Tensor:
        return sum(table.index_select(0, rows[:, at]) * shares[:, at, None] for at in range(3))  # type: ignore[return-value]

    normal = normalize(blended(normals.flatten(0, 1), flat))
    surface = Samples(image, blended(points.flatten(0, 1), flat), normal, corners[:, 0])
    slots = covered.new_full((len(R) * side**2,), -1)
    slots[covered] = torch.arange(len(covered), device=covered.device)
    slots = slots.view(-1, side, side)
    rim = _rim(model.edges, points, normals)
    outside = project(rim.point, half_span[rim.image]) + normalize(rim.normal[:, :2]) * (2 * _CLEAR / side)
    outline = rim.where(nearest(slots, rim.image, outside) < 0)
    return Rendering(slots, surface, blended(model.vertices, corners), outline)


def rasterise(pixels: Tensor, depth: Tensor, faces: Tensor, height: int, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """From vertices (n, v, 2) and their depths: each covered pixel's flat index, nearest face and barycentric shares.

    Pixel centres lie at whole numbers. Each face tries only those in its own box, so time follows the area covered.
    """
    count = len(pixels)
    x, y, z = ([axis.index_select(0, corner).flatten() for corner in faces.T] for axis in
               (pixels[..., 0].T.contiguous(), pixels[..., 1].T.contiguous(), depth.T.contiguous()))  # fmt: skip
    (left, columns), (top, rows) = _reach(x, width), _reach(y, height)
    tries = (columns * rows).long()
    owner = torch.repeat_interleave(tries)
    step = (torch.arange(len(owner), device=owner.device) - (tries.cumsum(0) - tries)[owner]).float()
    down = ((step + 0.5) / columns[owner]).floor()
    column, row = left[owner] + step - down * columns[owner], top[owner] + down
    dx, dy = [each[owner] - column for each in x], [each[owner] - row for each in y]
    a, b, c = (dx[one] * dy[other] - dx[other] * dy[one] for one, other in ((1, 2), (2, 0), (0, 1)))
    inside = ((a * b >= 0) & (b * c >= 0) & (c * a >= 0) & (a + b + c != 0)).nonzero()[:, 0]
    owner, shares = owner[inside], torch.stack([a[inside], b[inside], c[inside]], 1)
    shares /= shares.sum(1, keepdim=True)
    distance = z[0][owner] * shares[:, 0] + z[1][owner] * shares[:, 1] + z[2][owner] * shares[:, 2]
    place = (owner % count * height + row[inside].long()) * width + column[inside].long()
    # Depth in the high bits and the candidate in the low ones: one minimum gives both.
    keys = (distance * _DEPTH_STEPS).long() << 32 | torch.arange(len(owner), device=owner.device)
    best = keys.new_full((count * height * width,), 2**62).scatter_reduce_(0, place, keys, "amin")
    covered = (best < 2**62).nonzero()[:, 0]
    winner = best[covered] & (2**32 - 1)
    return covered, owner[winner] // count, shares[winner]


def project(points: Tensor, half_span: Tensor) -> Tensor:
    return points[..., :2] / (points[..., 2].clamp(min=1e-3) * half_span)[..., None]


def nearest(maps: Tensor, image: Tensor, places: Tensor) -> Tensor:
    """The values of `maps` (n, side, side) at places (m, 2) in each `image` (m,)."""
    side = maps.shape[-1]
    x, y = ((places + 1) * (side / 2)).long().clamp(0, side - 1).unbind(-1)
    return maps[image, y, x]


def bilinear(maps: Tensor, image: Tensor, places: Tensor) -> Tensor:
    """As `nearest`, for maps (n, side, side, channels) and places (m, ..., 2)."""
    side, table = maps.shape[1], maps.flatten(0, 2)
    pixels = ((places + 1) * (side / 2) - 0.5).clamp(0, side - 1.001)
    x, y = pixels.long().unbind(-1)
    right, down = pixels.frac().flatten(0, -2)[..., None].unbind(1)
    first = ((image.view(-1, *[1] * (x.ndim - 1)) * side + y) * side + x).flatten()
    a, b, c, d = (table.index_select(0, first + offset).float() for offset in (0, 1, side, side + 1))
    return a.lerp(b, right).lerp(c.lerp(d, right), down).view(*x.shape, maps.shape[-1])


def _reach(corners: list[Tensor], size: int) -> tuple[Tensor, Tensor]:
    """The first pixel that each face may cover along one axis, and how many."""
    a, b, c = corners
    first = a.minimum(b).minimum(c).ceil().clamp(min=0)
    return first, (a.maximum(b).maximum(c).floor().clamp(max=size - 1) - first + 1).clamp(min=0)


def _rim(edges: Tensor, points: Tensor, normals: Tensor) -> Samples:
    """Where the smooth surface turns away from the camera: the zeros of normal · ray along the mesh's edges."""
    facing = torch.linalg.vecdot(points, normals)
    away = (facing > 0).T.contiguous()
    image, edge = (away[edges[:, 0]] != away[edges[:, 1]]).T.nonzero().unbind(1)
    a, b = edges[edge].unbind(1)
    share = (facing[image, a] / (facing[image, a] - facing[image, b]))[:, None]
    point, normal = points[image, a].lerp(points[image, b], share), normals[image, a].lerp(normals[image, b], share)
    # Anything left along the ray would make the outline seem to tell distance.
    ray = normalize(point)
    return Samples(image, point, normalize(normal - ray * torch.linalg.vecdot(normal, ray)[:, None]), a)
