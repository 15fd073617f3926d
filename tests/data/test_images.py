"""Decoding, against Pillow, and folders of images."""

import io
import struct

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from tfleet.errors import InputError
from tfleet.features import image_decoding

random = np.random.default_rng(0)
PICTURE = Image.fromarray(random.integers(0, 256, (3, 4, 3), np.uint8)).resize((32, 24), Image.BICUBIC)


def encoded(image, form="PNG", **options):
    file = io.BytesIO()
    image.save(file, form, **options)
    return file.getvalue()


def turned(orientation, endian="<"):
    exif = Image.Exif()
    exif.endian, exif[0x010F], exif[0x0112] = endian, "maker", orientation
    return exif.tobytes()


def decode(data, shape=(24, 32, 3)):
    return image_decoding.decode(tf.constant(data), shape).numpy()


@pytest.mark.parametrize(
    ("mode", "form"),
    [
        *((mode, "PNG") for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("RGB", "JPEG"),
        ("L", "JPEG"),
        ("CMYK", "JPEG"),
    ],
)
def test_every_mode_decodes_as_pillow_does(mode, form):
    data = encoded(PICTURE.convert(mode), form)
    expected = Image.open(io.BytesIO(data)).convert("RGB")
    np.testing.assert_allclose(decode(data), np.int32(expected), atol=form == "JPEG")
    np.testing.assert_allclose(
        decode(data, (24, 32, 1))[..., 0], np.int32(expected.convert("L")), atol=form == "JPEG"
    )


def test_a_large_transparent_image_is_flattened_whole():
    image = PICTURE.resize((1500, 1500))
    image.putalpha(Image.linear_gradient("L").resize(image.size))
    expected = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    found = decode(encoded(image, compress_level=0), (1500, 1500, 3))
    assert np.abs(found - np.int32(expected)).max() <= 1


def test_transparency_is_white_and_sixteen_bits_are_scaled():
    ink = Image.fromarray(np.array([[[0, 0, 0, 0], [0, 0, 0, 128], [9, 9, 9, 255]]], np.uint8))
    assert decode(encoded(ink), (1, 3, 1)).ravel().tolist() == [255, 127, 9]
    two_colours = PICTURE.quantize(2)
    np.testing.assert_array_equal(decode(encoded(two_colours)), two_colours.convert("RGB"))
    palette = Image.new("P", (1, 1))
    assert decode(encoded(palette, transparency=0), (1, 1, 1)).item() == 255
    deep = Image.fromarray(np.array([[0, 32896, 65535]], np.uint16))
    assert decode(encoded(deep), (1, 3, 1)).ravel().tolist() == [0, 128, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("form", "endian"), [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")])
def test_images_are_turned_upright_and_resized(orientation, form, endian):
    data = encoded(PICTURE, form, exif=turned(orientation, endian))
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).resize((10, 14), Image.BILINEAR)
    np.testing.assert_allclose(decode(data, (14, 10, 3)), np.int32(expected), atol=2)


@pytest.mark.parametrize("exif", [b"", b"II*\0\xff\xff\xff\xff", b"MM\0*\0\0\0\x08\xff\xff", turned(9)[6:]])
def test_malformed_exif_is_ignored(exif):
    assert (
        decode(encoded(PICTURE, "JPEG", exif=b"Exif\0\0" + exif)) == decode(encoded(PICTURE, "JPEG"))
    ).all()


def claiming_size(form):
    data = encoded(PICTURE, form)
    if form == "PNG":
        return data[:16] + struct.pack(">II", 70_000, 70_000) + data[24:]
    return data.replace(struct.pack(">BHH", 8, 24, 32), struct.pack(">BHH", 8, 9000, 9000))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", image_decoding.OTHER_FORMAT),
        (encoded(PICTURE, "GIF"), image_decoding.OTHER_FORMAT),
        (claiming_size("PNG"), image_decoding.TOO_LARGE),
        (claiming_size("JPEG"), image_decoding.TOO_LARGE),
        (encoded(PICTURE, "JPEG")[:-60], None),
        (encoded(PICTURE)[:-60], None),
        (encoded(PICTURE)[:10], None),
    ],
    ids=range(7),
)
def test_the_graph_refuses_other_bytes(data, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        _in_graph(data)


_in_graph = tf.function(
    lambda data: image_decoding.decode(data, (8, 8, 3)), input_signature=[tf.TensorSpec([], tf.string)]
)


def test_a_folder_of_classes(write, prepared, tmp_path):
    files = {
        "train/cat/a.jpg": encoded(PICTURE, "JPEG", exif=turned(6)),
        "train/cat/more/b.PNG": encoded(PICTURE.convert("L").resize((50, 50))),
        "train/éland/c.jpg": encoded(PICTURE.rotate(90)),
        "test/éland/d.jpeg": encoded(PICTURE, "JPEG"),
    }
    for name in ("train/cat/Thumbs.db", "train/cat/._a.jpg", "train/.ipynb_checkpoints/a.jpg", "labels.csv"):
        write(b"stray", f"pets/{name}")
    for name, data in files.items():
        write(data, f"pets/{name}")
    data = prepared(tmp_path / "pets", validation=0)
    (image,) = data.schema.arrays
    assert image.shape == (32, 32, 3)
    assert data.schema.targets[0].classes == ["cat", "éland"]
    assert data.arrays("train")["target-0"].tolist() == [0, 0, 1]
    found = np.concatenate([data.arrays(split)["input-0"] for split in ("train", "test")])
    np.testing.assert_array_equal(found, [decode(file, image.shape) for file in files.values()])
    assert "Ignored 2 other files: labels.csv, Thumbs.db" in data.summary()

    smaller = data.schema.model_copy(update={"arrays": [image.model_copy(update={"shape": (8, 8, 1)})]})
    with pytest.raises(InputError, match=r"no uint8 input 'image' of shape \(8, 8, 1\)"):
        next(data.requests("test", smaller))


def test_a_damaged_image_is_named(write, prepared, tmp_path):
    write(encoded(PICTURE), "pets/cat/a.png")
    write(encoded(PICTURE, "JPEG")[:-60], "pets/dog/cut short.jpg")
    with pytest.raises(InputError, match=r"dog/cut short\.jpg'\. The image is damaged"):
        prepared(tmp_path / "pets")
    assert not (tmp_path / "store").exists()


def test_folders_without_classes_are_explained(write, prepared, tmp_path):
    write(b"", "notes/read me.txt")
    with pytest.raises(InputError, match=r"holds no data.*read me\.txt"):
        prepared(tmp_path / "notes")
    write(encoded(PICTURE), "flat/a.png")
    with pytest.raises(InputError, match="not in a class's folder"):
        prepared(tmp_path / "flat")
