import io
import os

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mdrl_scale.backbone.cells import FileSpan, Unreadable
from mdrl_scale.backbone.pictures import decode
from tests.support.content import encoded, picture

UPRIGHT = picture("red", 0)
GREY = UPRIGHT.convert("L")


def gap(cell, expected):
    return np.abs(np.asarray(decode(cell, 512), int) - np.asarray(expected.convert("RGB"))).max()


@pytest.mark.parametrize("code, turns", [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation(code, turns):
    exif = Image.Exif()
    exif[0x0112] = code
    stored = Image.fromarray(np.rot90(np.asarray(UPRIGHT), turns))
    assert gap(encoded(stored, exif=exif), UPRIGHT) == 0


def test_other_modes_look_the_same():
    palette = UPRIGHT.quantize(256)
    deep = Image.fromarray(np.asarray(GREY, np.uint16) * 257)
    assert gap(encoded(GREY), GREY) == gap(encoded(deep), GREY) == 0
    assert gap(encoded(palette, "GIF"), palette) == 0
    assert gap(encoded(UPRIGHT.convert("CMYK"), "TIFF"), UPRIGHT) == 0
    assert gap(encoded(UPRIGHT.convert("CMYK"), "JPEG", quality=100), UPRIGHT) < 8
    assert gap(encoded(UPRIGHT.convert("RGBA"), "WEBP", lossless=True), UPRIGHT) == 0


def test_what_is_transparent_is_white():
    white = Image.new("RGB", (9, 9), "white")
    assert gap(encoded(Image.new("RGBA", (9, 9), (0, 0, 0, 0))), white) == 0
    assert gap(encoded(Image.new("LA", (9, 9), (0, 0))), white) == 0
    assert gap(encoded(Image.new("P", (9, 9), 0), transparency=0), white) == 0


def test_a_thin_strip_stays_small():
    assert decode(encoded(Image.new("RGB", (50_000, 1))), 512).size == (8, 1)


@pytest.mark.filterwarnings("error")
def test_each_fault_has_its_reason(tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    reasons = {
        b"": "empty",
        b"<html>404</html>": "not in a known image format",
        b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n": "not in a known image format",
        encoded(UPRIGHT)[:900]: "truncated or damaged",
        encoded(Image.new("1", (9000, 9000))): "too large",
        encoded(Image.new("1", (14_000, 14_000))): "too large",
        FileSpan(str(tmp_path / "absent.png")): "not found",
        FileSpan(str(tmp_path / "pipe.png")): "not found",
    }
    assert [decode(cell, 512).reason for cell in reasons] == list(reasons.values())


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(["PNG", "JPEG", "GIF", "BMP", "WEBP"]), st.integers(0, 400), st.binary())
def test_no_damage_raises(format, place, junk):
    whole = encoded(UPRIGHT, format)
    found = decode(whole[:place] + junk + whole[place + len(junk) :], 512)
    assert isinstance(found, Unreadable) or found.mode == "RGB"


def test_signed_bytes_keep_their_order():
    tifffile.imwrite(file := io.BytesIO(), np.tile(np.arange(-64, 64, dtype=np.int8), (32, 1)))
    levels = np.asarray(decode(file.getvalue(), 64), int)[0, :, 0]
    assert (np.diff(levels) >= 0).all() and levels[-1] - levels[0] > 200
