"""Frames as a browser takes them."""

import io

from PIL import Image

from worktop.service.messages import Frame

_MAX_WIDTH_PX = 1280


def jpeg_of(frame: Frame) -> bytes:
    if frame.encoding == "jpeg":
        return frame.picture
    picture = Image.frombytes("RGB", (frame.width_px, frame.height_px), frame.picture, "raw", "BGR")
    if frame.width_px > _MAX_WIDTH_PX:
        picture = picture.reduce(-(-frame.width_px // _MAX_WIDTH_PX))
    with io.BytesIO() as buffer:
        picture.save(buffer, "JPEG", quality=80)
        return buffer.getvalue()
