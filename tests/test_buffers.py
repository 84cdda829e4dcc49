from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fruit_core.buffers import decode_colour, decode_compressed, decode_depth
from fruit_core.errors import InputError


def message(pixels, encoding, padding=0):
    height, width = pixels.shape[:2]
    rows = np.pad(np.frombuffer(pixels.tobytes(), np.uint8).reshape(height, -1), ((0, 0), (0, padding)))
    big = pixels.dtype.byteorder == ">"
    return SimpleNamespace(
        height=height, width=width, step=rows.shape[1], encoding=encoding, is_bigendian=big, data=rows.tobytes()
    )


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 7), st.sampled_from(["rgb8", "bgr8", "rgba8", "bgra8"]))
def test_any_channel_order_and_padding_gives_rgb(height, width, padding, encoding):
    rgba = np.random.default_rng(0).integers(0, 256, (height, width, 4), np.uint8)
    pixels = rgba[..., ["rgba".index(letter) for letter in encoding[:-1]]]
    np.testing.assert_array_equal(decode_colour(message(pixels, encoding, padding)), rgba[..., :3])


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_red_is_red(pattern):
    mosaic = np.tile(np.array([200 * (letter == "r") for letter in pattern], np.uint8).reshape(2, 2), (4, 4))
    assert decode_colour(message(mosaic, f"bayer_{pattern}8"))[4, 4].tolist() == [200, 0, 0]


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("row", "kind", "encoding"),
    [([400, 0, 0], "<u2", "16UC1"), ([400, 0, 0], ">u2", "16UC1"), ([0.4, np.nan, np.inf], "<f4", "32FC1")],
)
def test_depth_is_metres_with_zero_for_none(row, kind, encoding, padding):
    np.testing.assert_allclose(
        decode_depth(message(np.array([row] * 2, kind), encoding, padding)), [[0.4, 0, 0]] * 2, 1e-6
    )


def test_bad_buffers_are_named():
    short = message(np.zeros((4, 4, 3), np.uint8), "rgb8")
    short.data = short.data[:-1]
    with pytest.raises(InputError, match="truncated"):
        decode_colour(short)
    with pytest.raises(InputError, match="mono8"):
        decode_colour(message(np.zeros((4, 4), np.uint8), "mono8"))
    with pytest.raises(InputError, match="corrupt"):
        decode_compressed(b"\xff\xd8\xff\xe0 not really")


@given(*[st.integers(0, 12)] * 3, st.sampled_from(["rgb8", "yuv422", "bayer_rggb8"]), st.binary(max_size=200))
def test_any_message_decodes_or_is_refused(height, width, step, encoding, data):
    image = SimpleNamespace(height=height, width=width, step=step, encoding=encoding, is_bigendian=0, data=data)
    with suppress(InputError):
        assert decode_colour(image).shape == (height, width, 3)
