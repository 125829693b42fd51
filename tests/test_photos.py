"""Photos in other ranges and in the iPhone's format."""

import subprocess
import sys

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from procplan import InputError
from procplan.inputs.observing import observe
from procplan.inputs.pictures.photos import load_photo

COLOURS = np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 0]]], np.uint8)
CORNERS = COLOURS.repeat(32, 0).repeat(64, 1)


@pytest.mark.parametrize(
    "values, dtype, levels",
    [
        ([0.5], "f4", [128]),
        ([0, 0.5, 1.1, np.nan], "f4", [0, 128, 255, 0]),
        ([0, 128, 255], "f4", [0, 128, 255]),
        ([0, 32896, 65535], "f4", [0, 128, 255]),
        ([-1, 0, 1], "f4", [0, 128, 255]),
        ([0, 128, 255], "i4", [0, 128, 255]),
        ([0, 32896, 65535], "i4", [0, 128, 255]),
        ([0, 2**29, 2**30], "i4", [0, 128, 255]),
        ([0, 128, 255], "u2", [0, 128, 255]),
        ([0, 1], "u2", [0, 1]),
        ([0, 300], "u2", [0, 1]),
        ([0, 32896, 65535], "u2", [0, 128, 255]),
        ([0, 32896, 65535], ">u2", [0, 128, 255]),
    ],
)
def test_ranges(tmp_path, values, dtype, levels):
    image = Image.fromarray(np.array([values], dtype))
    image.save(path := tmp_path / "photo.tiff")
    for source in (image, path, path.read_bytes()):
        assert np.asarray(load_photo(source))[0, :, 1].tolist() == levels


def test_a_sixteen_bit_png(tmp_path):
    Image.fromarray(np.array([[0, 32896, 65535]], "u2")).save(tmp_path / "photo.png")
    assert np.asarray(load_photo(tmp_path / "photo.png"))[0, :, 1].tolist() == [0, 128, 255]


def write_heic(path, pixels, orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    heif = pillow_heif.from_bytes("RGB", pixels.shape[1::-1], pixels.tobytes())
    heif.save(path, exif=exif.tobytes(), quality=90)
    return path


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_comes_out_upright(tmp_path, orientation):
    turned = [CORNERS, CORNERS[:, ::-1], CORNERS[::-1, ::-1], CORNERS[::-1]]
    stored = (turned + [pixels.swapaxes(0, 1) for pixels in turned])[orientation - 1]
    path = write_heic(tmp_path / "IMG_0001.HEIC", stored, orientation)
    for picture in (load_photo(path), load_photo(path.read_bytes()), observe(path, is_goal=False, trained_on={})):
        assert np.abs(np.asarray(picture) - CORNERS.astype(int)).mean() < 10


def test_a_damaged_heic(tmp_path):
    data = write_heic(tmp_path / "photo.heic", CORNERS).read_bytes()
    for length in (40, len(data) - 100):  # in the header, and in the pixels
        with pytest.raises(InputError, match="as a picture"):
            load_photo(data[:length])


def test_heic_without_its_library(tmp_path):
    path = write_heic(tmp_path / "photo.heic", CORNERS)
    program = "import sys; sys.modules['pillow_heif'] = None; "
    program += "from procplan.inputs.pictures.photos import load_photo; load_photo(sys.argv[1])"
    run = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert "pip install pillow-heif" in run.stderr.splitlines()[-1]


def test_an_rgb_array_is_a_picture():
    frame = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    for same in (frame, frame / 255, frame.astype(np.int64)):
        assert np.array_equal(load_photo(same), frame)
    with pytest.raises(InputError, match="from 0 to 255"):
        load_photo(frame - 300.0)
