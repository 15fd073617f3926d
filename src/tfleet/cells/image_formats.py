"""WebP, BMP and GIF images. An export decodes only JPEG and PNG, so these reach it as PNG, without loss."""

import io
import warnings

from tfleet.errors import InputError

OTHER_STARTS = (b"RIFF", b"BM", b"GIF8")
MAX_PIXELS = 64_000_000
TOO_LARGE = f"The image has more pixels than the limit of {MAX_PIXELS:,}"


def decodable(content: bytes) -> bytes:
    """An image file as JPEG or PNG. Bytes that are no image at all are left for the export to refuse."""
    if not content.startswith(OTHER_STARTS):
        return content
    from PIL import Image, ImageOps

    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=["WEBP", "BMP", "GIF"]) as image,
        ):
            if image.width * image.height > MAX_PIXELS:
                raise InputError(TOO_LARGE)
            upright = ImageOps.exif_transpose(image).convert("RGBA" if image.has_transparency_data else "RGB")
            upright.save(file := io.BytesIO(), "PNG", compress_level=1, exif=b"")
    except Image.DecompressionBombError:
        raise InputError(TOO_LARGE) from None
    except (OSError, EOFError):
        raise InputError("The image is damaged or cut short") from None
    return file.getvalue()
