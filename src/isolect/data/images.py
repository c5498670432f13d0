"""Image files as upright 8-bit RGB pixels of one size."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from isolect.errors import IsolectError

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")  # told by content, not by name
SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".gif",
    ".ppm",
    ".pgm",
)
MOST_PIXELS = 64_000_000
# A large JPEG decodes faster at a fraction of its size; this margin keeps the result sharp.
_DRAFT_MARGIN = 8


@contextmanager
def open_image(content: bytes, where: str) -> Iterator[Image.Image]:
    """Open an image lazily, and name `where` in any fault that the block meets in it."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        if image.mode == "F" or (image.format == "TIFF" and getattr(image, "n_frames", 1) > 1):
            raise IsolectError(
                f"{where} holds several pages or floating-point pixels. Save it as one PNG a page."
            )
        yield image
    except IsolectError:
        raise
    except Image.DecompressionBombError as error:
        raise IsolectError(
            f"{where} has more than the limit of {MOST_PIXELS:,} pixels. Scale it down."
        ) from error
    except (OSError, SyntaxError, ValueError, EOFError, struct.error) as error:
        cause = f"damaged ({error})"
        if isinstance(error, UnidentifiedImageError):
            cause = f"damaged, or not an image that is read ({', '.join(_FORMATS)}; 8 or 16 bits)"
        raise IsolectError(f"{where} is {cause}. Replace or remove it.") from error


def is_deep(image: Image.Image) -> bool:
    """Whether it is grey with more than 8 bits, which Pillow would clip instead of scaling."""
    return image.mode.startswith("I")


def is_deep_colour(image: Image.Image, content: bytes) -> bool:
    """Whether it has several bands of 16 bits, of which Pillow keeps only the upper 8."""
    if image.format == "TIFF":
        bits = image.getexif().get(ExifTags.Base.BitsPerSample, 1)
    else:
        bits = content[24] if image.format == "PNG" else 8  # as its header states
    return 16 in np.ravel(bits) and not is_deep(image)


def upright_shape(image: Image.Image) -> tuple[int, int]:
    """Height and width as `read_pixels` sees them, from the header alone."""
    # PNG's own getexif would decode all the pixels. A TIFF's size is upright already.
    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    is_turned = orientation in (5, 6, 7, 8) and image.format != "TIFF"
    return image.size if is_turned else image.size[::-1]


def read_pixels(
    content: bytes, where: str, shape: tuple[int, int], *, crop: bool = False, depth: int = 16
) -> np.ndarray:
    """Decode a file, turn it as its EXIF data says, and apply `to_pixels`."""
    with open_image(content, where) as image:
        image.draft(None, (_DRAFT_MARGIN * max(shape),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        return to_pixels(image, shape, crop=crop, depth=depth)


def to_pixels(
    image: Image.Image, shape: tuple[int, int], *, crop: bool = False, depth: int = 16
) -> np.ndarray:
    """uint8 (*shape, 3), stretched to fit or, with `crop`, cut from the centre.

    Transparent parts become white. Deep grey images have `depth` significant bits.
    """
    if is_deep(image):
        levels = (np.asarray(image) >> depth - 8).clip(0, 255).astype(np.uint8)
        # Pillow inverts a TIFF whose zero is white, as in many X-rays, only up to 8 bits.
        is_negative = image.getexif().get(ExifTags.Base.PhotometricInterpretation) == 0
        image = Image.fromarray(255 - levels if is_negative and image.format == "TIFF" else levels)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image, size = image.convert("RGB"), shape[::-1]
    shrinks = image.width >= size[0] and image.height >= size[1]
    method = Image.Resampling.BOX if shrinks else Image.Resampling.BICUBIC
    return np.asarray(ImageOps.fit(image, size, method) if crop else image.resize(size, method))
