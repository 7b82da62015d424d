import io
import struct
import zlib

import fsspec
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from distrep.errors import UnreadableError
from distrep.sources.items import Region
from distrep.sources.pictures import read_picture

pytestmark = pytest.mark.filterwarnings("error")

# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    1: lambda upright: upright,
    2: np.fliplr,
    3: lambda upright: np.rot90(upright, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda upright: np.rot90(upright, 2).T,
    8: lambda upright: np.rot90(upright, -1),
}


def waves(height, width, period):
    y, x = np.mgrid[:height, :width] / period
    return (120 + 50 * np.sin(x) + 50 * np.sin(y + x / 3)).astype(np.uint8)


SCENE = waves(40, 60, period=4)
LARGE = waves(403, 601, period=12)


def encode(image, form, orientation=None, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = orientation
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def read(data, max_side=None, **options):
    fsspec.filesystem("memory").pipe_file("picture", data)
    return read_picture("memory://picture", max_side=max_side, **options)


def difference(pixels, expected):
    assert pixels.shape == expected.shape
    return np.abs(pixels.astype(int) - expected).max()


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP"])
def test_every_orientation(form, orientation):
    data = encode(STORED[orientation](SCENE), form, orientation, lossless=True)
    pixels, frame = read(data)
    assert np.array_equal(pixels, SCENE)
    assert frame == (0, 0, 60, 40)
    assert np.array_equal(read(data, region=Region(5, 10, 30, 20)).pixels, SCENE[10:30, 5:35])


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("region", [None, Region(101, 53, 500, 300)])
def test_a_coarsely_decoded_jpeg_stays_in_register(orientation, region):
    expected = read(encode(LARGE, "BMP"), 30, region=region)
    jpeg = encode(STORED[orientation](LARGE), "JPEG", orientation, quality=95)
    pixels, frame = read(jpeg, 30, region=region)
    assert frame == expected.frame
    assert difference(pixels[1:-1, 1:-1], expected.pixels[1:-1, 1:-1]) <= 4


@pytest.mark.parametrize(
    ("image", "form"),
    [
        *((Image.fromarray(SCENE).convert(m), "PNG") for m in ("LA", "P", "RGB", "RGBA")),
        *((Image.fromarray(SCENE).convert(m), "TIFF") for m in ("CMYK", "I", "F", "PA")),
        (SCENE, "GIF"),
        (SCENE, "JPEG2000"),
        (SCENE.astype(np.uint16) * 257, "PNG"),
        (SCENE.astype(np.uint16) * 257, "PPM"),
        ((SCENE.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        ((SCENE / 255 * 4095).round().astype(np.uint16), "TIFF"),
        ((SCENE / 255 * (2**31 - 1)).astype(np.int32), "TIFF"),
        ((SCENE / 255).astype(np.float32), "TIFF"),
    ],
)
def test_one_scene_however_it_is_stored(image, form):
    data = encode(image, form)
    assert np.array_equal(read(data).pixels, SCENE)
    assert np.array_equal(read(data, colour=True).pixels, np.dstack([SCENE] * 3))
    corner = Region(14, 16, 6, 4)  # Its depth is judged by the whole picture.
    assert np.array_equal(read(data, region=corner).pixels, SCENE[16:20, 14:20])


def test_unsigned_32_bit():
    signed = encode((SCENE.astype(np.uint32) * 0x01010101).view(np.int32), "TIFF")
    tag = struct.pack("<HHI", ExifTags.Base.SampleFormat, 3, 1)
    assert np.array_equal(read(signed.replace(tag + b"\2", tag + b"\1")).pixels, SCENE)


def test_signed_values_are_stretched_and_gaps_are_black():
    samples = np.array([[-2, -1, 3, np.nan, np.inf]], np.float32)
    assert read(encode(samples, "TIFF")).pixels.tolist() == [[0, 51, 255, 0, 255]]


def test_one_bit_and_transparency():
    assert np.array_equal(read(encode(SCENE > 120, "PNG")).pixels, 255 * (SCENE > 120))
    black = np.array([[[0, 0], [0, 51], [0, 255]]], np.uint8)
    assert read(encode(black, "PNG")).pixels.tolist() == [[255, 204, 0]]
    keyed = encode(np.array([[7, 9]], np.uint8), "PNG", transparency=7)
    assert read(keyed).pixels.tolist() == [[255, 9]]


def test_heic_from_a_phone_held_upright():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = io.BytesIO()
    stored = Image.fromarray(STORED[6](SCENE)).convert("RGB")
    pillow_heif.from_pillow(stored).save(file, quality=95, exif=exif.tobytes())
    assert difference(read(file.getvalue()).pixels, SCENE) <= 4


def test_damaged_metadata_is_ignored():
    for exif in (b"Exif\0\0nonsense", b"Exif\0\0II*\0\x08\0\0\0\x05\0short"):
        assert np.array_equal(read(encode(SCENE, "PNG", exif=exif)).pixels, SCENE)


def test_scaling_down_does_not_alias():
    stripes = np.tile(np.array([0, 255], np.uint8), (90, 45))
    assert difference(read(encode(stripes, "PNG"), 30).pixels[:, 2:-2], np.full((30, 26), 128)) <= 2


@given(
    st.builds(Region, st.floats(-9, 59), st.floats(-9, 39), st.floats(10, 80), st.floats(10, 80)),
    st.integers(1, 70),
)
def test_regions_are_clipped_and_never_scaled_up(region, max_side):
    pixels, (x, y, width, height) = read(encode(SCENE, "BMP"), max_side, region=region)
    assert 0 <= max(region.x, 0) - x < 1
    assert 0 <= y + height - min(region.y + region.height, 40) < 1
    assert max(pixels.shape) == min(max_side, max(width, height))
    if max(width, height) <= max_side:
        assert np.array_equal(pixels, SCENE[y : y + height, x : x + width])


@pytest.mark.parametrize("form", ["JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF"])
def test_truncated_files_are_unreadable(form):
    data = encode(SCENE, form)
    for length in (10, len(data) // 2, len(data) - 40):
        with pytest.raises(UnreadableError, match="damaged"):
            read(data[:length])


def test_other_reasons():
    with pytest.raises(UnreadableError, match="empty"):
        read(b"")
    with pytest.raises(UnreadableError, match="not a picture"):
        read(encode(SCENE, "EPS"))
    with pytest.raises(UnreadableError, match="outside the picture, which is 60 x 40"):
        read(encode(SCENE, "PNG"), region=Region(60, 0, 5, 5))


@pytest.mark.parametrize("side", [13_000, 100_000])
def test_a_huge_picture_is_refused_by_its_header(side):
    data = encode(SCENE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(UnreadableError, match="limit of 150,000,000 pixels"):
        read(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


def test_awkward_real_pictures(shared_data):
    pixels = {
        path.name: read_picture(str(path), max_side=128).pixels
        for path in (shared_data / "formats/images").iterdir()
    }
    del pixels["multipage.tiff"]  # Its first page is one colour.
    assert all(np.ptp(each) >= 64 for each in pixels.values())
    for first, second in [
        ("Landscape_1.jpg", "Landscape_3.jpg"),
        ("Landscape_1.jpg", "Landscape_6.jpg"),
        ("hopper.gif", "hopper_16bit.pgm"),
        ("hopper.gif", "hopper_orientation_6.webp"),
    ]:
        assert np.abs(pixels[first].astype(int) - pixels[second]).mean() < 5
