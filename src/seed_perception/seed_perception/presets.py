"""The detector's two configurations."""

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
    "fast": Preset("mobilenetv4_conv_small.e2400_r224_in1k", 8, (28,), 512 * 384, (256, 256), False, 8, 0.3, 2e-3),
    "paper": Preset("darknet19", 32, (16, 26, 40, 64, 120), 800 * 608, (), True, 1, 1.0, 3e-4),
}
