"""How large a photo may be, and how much memory its decoding takes."""

from PIL import ExifTags, ImageFile

from riceleaf.models.errors import TooLarge
from riceleaf.models.photo.containers import avif_bytes_a_pixel

JPEG_KINDS = ("JPEG", "MPO")
MAX_PHOTO_BYTES = 64 * 2**20
MAX_JPEG_PIXELS = 210_000_000
MAX_OTHER_PIXELS = 65_000_000  # Most formats cannot be decoded at a fraction of their size.
MAX_SIDE = 32_768
# With three models and a full queue, this keeps the service within 1.5 GB.
MAX_DECODING_BYTES = 660_000_000
# Pillow copies a WebP four times, holding the GIL. libvips decodes a larger one at a fraction.
MAX_PILLOW_WEBP_PIXELS = 4_000_000

_TIFF_BITS, _TIFF_STRIP_ROWS, _TIFF_TILE_WIDTH, _TIFF_TILE_ROWS = 258, 278, 322, 323


def check_photo_bytes(size: int) -> None:
    if size > MAX_PHOTO_BYTES:
        raise TooLarge(f"The file is over {MAX_PHOTO_BYTES // 2**20} MiB. Send a smaller copy.")


def check_pixels(image: ImageFile.ImageFile) -> None:
    width, height = image.size
    limit = MAX_JPEG_PIXELS if image.format in JPEG_KINDS else MAX_OTHER_PIXELS
    if width * height > limit or max(width, height) > MAX_SIDE:
        raise TooLarge(
            f"The photo is {width}x{height} pixels. The limit for {image.format} is "
            f"{limit // 10**6} megapixels and {MAX_SIDE} pixels a side. Send a smaller copy."
        )


def check_decoding_bytes(size: int) -> None:
    if size > MAX_DECODING_BYTES:
        raise TooLarge(
            f"As it is saved, the photo needs {size // 10**6} MB to decode, and the limit is "
            f"{MAX_DECODING_BYTES // 10**6} MB. Send a smaller copy, or a plain JPEG."
        )


def is_large_webp(image: ImageFile.ImageFile) -> bool:
    return image.format == "WEBP" and image.width * image.height > MAX_PILLOW_WEBP_PIXELS


def working_bytes(image: ImageFile.ImageFile, data: bytes) -> int:
    """What decoding holds at its peak beside its output, which takes four bytes a pixel."""
    area, bands = image.width * image.height, len(image.getbands())
    if image.format in JPEG_KINDS:
        # With several scans every coefficient is kept, whatever the scale.
        samples = [across * down for _, across, down, _ in image.layer]  # type: ignore[attr-defined]
        several = "progressive" in image.info or _first_scan_components(image, data) < bands
        return 2 * area * sum(samples) // max(samples) if several else 0
    is_flat = image.mode in ("L", "RGB", "CMYK") and not image.has_transparency_data
    flattening = 0 if is_flat else 5 if image.mode in ("RGBA", "P", "1", "I;16") else 8
    decoder: float = 0
    if image.format == "WEBP":
        decoder = (2 if image.n_frames == 1 else 8) if is_large_webp(image) else 12  # type: ignore[attr-defined]
    elif image.format == "AVIF":
        decoder = avif_bytes_a_pixel(data) * bands / 3 + bands + 1
    elif image.format == "HEIF":
        planes = bands if image.info.get("chroma") == 444 else bands - 1.5
        decoder = (planes + bands) * (2 if image.info.get("bit_depth", 8) > 8 else 1)
    elif image.format == "TIFF":
        is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1  # Loading turns a copy.
        decoder = max(_tiff_piece_bytes(image) / area, 4 * is_turned)
    return round(area * max(decoder, flattening))


def _first_scan_components(image: ImageFile.ImageFile, data: bytes) -> int:
    assert image.fp
    return data[data.rfind(b"\xff\xda", 0, image.fp.tell()) + 4]


def _tiff_piece_bytes(image: ImageFile.ImageFile) -> int:
    """libtiff unpacks a strip or a tile at a time, and one may be the whole picture."""
    tags = image.tag_v2  # type: ignore[attr-defined]
    rows = tags.get(_TIFF_TILE_ROWS) or min(tags.get(_TIFF_STRIP_ROWS, image.height), image.height)
    pixel = max(4, sum(tags.get(_TIFF_BITS, ())) // 8)
    return int(rows * tags.get(_TIFF_TILE_WIDTH, image.width) * pixel)
