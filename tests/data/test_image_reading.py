"""What a backbone sees of a column's images: their depth, their clear parts and their edges."""

import io
from dataclasses import replace

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageDraw

from mdrl_scale.backbone import BackboneSpec
from mdrl_scale.backbone.pictures import READING, decode
from mdrl_scale.config import Config
from mdrl_scale.config.backbone import BackboneSettings
from mdrl_scale.data.content.embed import embed_content
from mdrl_scale.data.content.featuriser import ContentFeaturiser
from mdrl_scale.data.content.showing import shown_cells
from mdrl_scale.data.image import survey as module
from mdrl_scale.data.image.survey import image_reading
from mdrl_scale.load import dataset_from_arrays
from mdrl_scale.runtime.job import Job
from tests.support.content import encoded, picture
from tests.support.ranks import on_ranks


def square(value, ground=0, dtype=np.uint16, number=0):
    """A square on a ground. `number` moves it."""
    pixels = np.full((32, 32), ground, dtype)
    pixels[8:24, 4 + number % 12 : 20 + number % 12] = value
    return pixels


def as_tiff(pixels, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, pixels, **options)
    return buffer.getvalue()


def reading_of(cells, job=None):
    return image_reading(dataset_from_arrays(cells).content[0], job or Job())


def shown(cells):
    (content,) = dataset_from_arrays(cells).content
    reading = image_reading(content, Job())
    return [np.asarray(decode(cell, 512, reading)) for cell in content.take(np.arange(len(cells)))]


def levels(cells):
    """Of each image's ground and square."""
    return [(int(one[1, 1, 0]), int(one[16, 16, 0])) for one in shown(cells)]


def rgb(pixels):
    return np.dstack([pixels] * 3)


FORMS = {
    "png": lambda pixels: encoded(Image.fromarray(pixels)),
    "rgb png": lambda pixels: imagecodecs.png_encode(rgb(pixels)),
    "rgba png": lambda pixels: imagecodecs.png_encode(np.dstack([rgb(pixels), pixels | 0xFFFF])),
    "tiff": lambda pixels: as_tiff(pixels, byteorder=">", compression="lzw"),
    "rgb tiff": lambda pixels: as_tiff(rgb(pixels), photometric="rgb"),
    "planes": lambda pixels: as_tiff(
        np.stack([pixels] * 3).astype(np.float32), photometric="rgb", planarconfig="separate"
    ),
    "double": lambda pixels: as_tiff(pixels.astype(np.float64)),
    "pillow": Image.fromarray,
    "array": lambda pixels: pixels.astype(np.int64),
    "rgb array": rgb,
    "channels first": lambda pixels: np.stack([pixels] * 3).astype(np.float32),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_scale_serves_the_column_whatever_a_hot_pixel_holds(form):
    images = [square(value) for value in (250, 4000, 255, 4000)]
    images[3][30, 30] = 65535
    assert levels([FORMS[form](one) for one in images]) == [(0, 16), (0, 249), (0, 16), (0, 249)]


@pytest.mark.parametrize(
    "ground, values, expected",
    [
        (0, (0.2, 0.8), [(0, 51), (0, 204)]),
        (-1024, (-512, 1024), [(0, 64), (0, 255)]),
        (-2, (-1.75, -1), [(0, 64), (0, 255)]),
        (30_000, (30_016, 30_064), [(0, 64), (0, 255)]),
        (0, (2**-20, 2**-22), [(0, 255), (0, 64)]),
        *((gap, (0.2, 0.8), [(0, 51), (0, 204)]) for gap in (np.nan, np.inf, -9999, -3.4e38)),
        (np.nan, (np.nan, 0), [(0, 0), (0, 0)]),
    ],
)
def test_the_scale_spans_the_values_that_there_are(ground, values, expected):
    assert levels([as_tiff(square(value, ground, np.float32)) for value in values]) == expected


def test_a_few_bright_images_neither_blacken_the_rest_nor_turn_white():
    usual = [square(250, 50, number=number) + number // 12 for number in range(24)]
    *found, bright, glare = levels([*usual, square(40_000, 4000), square(65535, 65535)])
    assert found[0] == (33, 167) and bright == (175, 222) and glare == (255, 255)


def test_small_spots_and_thin_lines_are_content():
    spots, lines = np.zeros((2, 2, 400, 400), np.uint16)
    spots[0, :4, :4], spots[1, :4, :4], lines[0, 1], lines[1, 1] = 240, 3990, 250, 4000
    for images in spots + 10, lines:
        assert [one[1, 1, 0] for one in shown(list(images))] == [16, 249]


def test_a_deep_copy_looks_like_its_original_beside_it():
    original = np.asarray(picture("red", 0))
    copy = imagecodecs.png_encode(original.astype(np.uint16) * 257)
    for one in shown([encoded(Image.fromarray(original)), copy]):
        assert np.array_equal(one, original)
    assert reading_of([original]) == READING


@pytest.mark.parametrize("code", range(1, 9))
def test_a_deep_image_is_turned_as_any_other(code):
    pixels, tag = np.asarray(picture("green", 0)), [(0x0112, "H", 1, code, True)]
    plain, deep = (as_tiff(one, extratags=tag) for one in (pixels, pixels.astype(np.uint16) * 257))
    assert np.array_equal(*shown([plain, deep]))


def test_faults_of_deep_files_have_their_reasons():
    bands = as_tiff(np.ones((9, 9, 13), np.uint16), photometric="minisblack", planarconfig="contig")
    assert decode(bands, 512).reason == "an image of 13 bands, where grey or RGB is read"
    for form in "rgb png", "rgb tiff":
        assert decode(FORMS[form](square(9))[:-40], 512).reason == "truncated or damaged"


def sampled_reading(ranks, order=1):
    cells = [FORMS["png"](square(2**number)) for number in range(16)][::order]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_SAMPLE", 5)
        return reading_of(cells, Job(ranks=ranks) if ranks else None)


def test_the_scale_is_the_same_in_any_order():
    assert sampled_reading(None) == sampled_reading(None, -1)


@pytest.mark.slow
def test_the_scale_is_the_same_on_any_ranks():
    assert list(on_ranks(2, sampled_reading)) == [sampled_reading(None)] * 2


def test_new_rows_and_thumbnails_get_the_stored_scale(tiny):
    cells = [square(250), square(4000)]
    data = embed_content(dataset_from_arrays(cells), Config.from_dict({"backbone": tiny}), Job())
    stored = ContentFeaturiser.from_state(data.featuriser.state())
    dim, bright = data.features[:]
    for new in cells[:1], np.stack(cells[:1]):
        assert np.allclose(stored.transform(new)[:][0], dim, atol=1e-5)
    assert not np.allclose(dim, bright, atol=1e-2)
    (small,) = shown_cells(data.content[0], [FORMS["png"](cells[0])], [32], data.featuriser)
    assert Image.open(io.BytesIO(small)).getpixel((12, 16))[0] == pytest.approx(16, abs=2)


def icon(*colours, mode="RGBA"):
    image = Image.new("RGBA", (90, 30), (*colours[0], 0))
    for number, colour in enumerate(colours):
        ImageDraw.Draw(image).ellipse((30 * number + 5, 5, 30 * number + 25, 25), (*colour, 255))
    return image.quantize() if mode == "P" else image.convert(mode)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_shapes_of_any_colour_show_on_a_clear_ground(mode):
    greys = [[(level,) * 3] for level in range(0, 256, 15)]
    white, grey, black = (255, 255, 255), (128, 128, 128), (0, 0, 0)
    for colours in *greys, [(255, 250, 230)], [white, black], [white, grey, black]:
        pixels = np.asarray(decode(encoded(icon(*colours, mode=mode)), 512), int)
        for number in range(len(colours)):
            assert np.abs(pixels[15, 30 * number + 15] - pixels[0, 0]).max() >= 48
    assert decode(encoded(icon(black, mode=mode)), 512).getpixel((0, 0)) == white


def test_white_shapes_in_memory_are_not_taken_for_copies():
    shapes = [icon(*[(255, 255, 255)] * count) for count in (1, 2, 2)]
    first, second, copy = dataset_from_arrays(shapes).content[0].hashes
    assert first != second == copy


@pytest.fixture(scope="module")
def cropping(tmp_path_factory):
    """A backbone whose processor crops the centre, as that of DINOv2 does."""
    from transformers import BitImageProcessorPil

    from tests.support.content import tiny_image_backbone

    folder = tiny_image_backbone(tmp_path_factory.mktemp("cropping"))
    processor = BitImageProcessorPil(size={"shortest_edge": 36}, crop_size=32)
    processor.save_pretrained(folder)
    return BackboneSpec.find("image", BackboneSettings(image=folder)), processor


@pytest.mark.parametrize("size", [None, 16])
@pytest.mark.parametrize("shape", [(160, 90), (30, 600), (64, 64)])
def test_the_backbone_sees_every_corner(cropping, shape, size):
    backbone = replace(cropping[0], reading=READING, image_size=size).load("cpu")
    image = Image.new("RGB", shape, "white")
    ImageDraw.Draw(image).rectangle((0, 0, shape[0] // 15 - 1, shape[1] // 15 - 1), "black")
    ((_, pixels),) = backbone.pieces([image])
    assert pixels.shape[2:] == (size or 32,) * 2 and pixels[0, 0, 0, 0] < 0 < pixels[0, 0, -1, -1]


def test_a_model_with_no_reading_gets_the_pixels_that_it_was_trained_on(cropping):
    spec, processor = cropping
    wide = picture("red", 0).resize((160, 90))
    cells = [wide, icon((255, 255, 255)), FORMS["png"](square(250)), square(4095)[..., None]]
    guessed = [Image.fromarray(square(level, dtype=np.uint8)) for level in (250, 255)]
    expected = [wide, Image.new("RGB", (90, 30), "white"), *guessed]
    ((_, pixels),) = spec.load("cpu").pieces(cells)
    assert torch.equal(pixels, processor(images=expected, return_tensors="pt")["pixel_values"])
