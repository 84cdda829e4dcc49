"""Each network's two configurations."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    backbone: str
    stride: int
    anchors: tuple[float, ...]
    """Box sides in input pixels."""
    input_pixels: int
    """Larger images are scaled down to this area."""
    pose_layers: tuple[int, ...]
    """Hidden widths of the pose head."""
    cell_offsets: bool
    """Keypoints as the paper's offsets from the one cell that holds the centre, rather than in fruit radii."""
    cells_per_fruit: int
    pose_weight: float
    """Of the paper's loss, beside those for class, box and ripeness."""
    learning_rate: float


PRESETS = {
    "fast": Preset("mobilenetv4_conv_small.e2400_r224_in1k", 8, (28,), 576 * 416, (256, 256), False, 8, 0.3, 2e-3),
    "paper": Preset("darknet19", 32, (16, 26, 40, 64, 120), 800 * 608, (), True, 1, 1.0, 3e-4),
}


@dataclass(frozen=True)
class CropPreset:
    backbone: str
    side: int
    """Of a crop, in pixels."""
    placement: bool
    """Whether the heads also read where the crop lies and how large it is."""
    learning_rate: float


CROP_PRESETS = {
    "fast": CropPreset(PRESETS["fast"].backbone, 96, False, 2e-3),
    "paper": CropPreset("vit_small_patch14_dinov2.lvd142m", 224, True, 8e-4),
}
