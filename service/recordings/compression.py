"""Holds a recording's pictures to a number of bytes an hour, whatever their size and rate."""

import numpy as np

from worktop.models.arrays import Picture
from worktop.models.inputs import NS_PER_S
from worktop.service.bus.payloads import frame_of
from worktop.service.config import Compression
from worktop.service.messages import Frame

_PICTURE_SHARE = 0.94  # the rest is for samples and the container
_FIRST_CREDIT_S = 0.1
_MAX_CREDIT_S = 1.0


class FrameCompressor:
    """A token bucket on the frames' own stamps, so the same frames always give the same bytes."""

    def __init__(self, compression: Compression) -> None:
        self._compression = compression
        self._bytes_per_s = compression.gb_per_hour * 1e9 / 3600 * _PICTURE_SHARE
        self._credit = self._bytes_per_s * _FIRST_CREDIT_S
        self._quality = compression.quality
        self._last_ns: int | None = None

    def compress(self, frame: Frame) -> Frame | None:
        """None if even the lowest quality does not fit."""
        if not self._compression.depth:
            frame = frame.model_copy(update={"depth_mm": b""})
        if self._compression.lossless:
            return frame
        earned = self._earn(frame.time_ns)
        if frame.encoding == "jpeg" and len(frame.picture) <= self._credit:
            jpeg = frame.picture
        else:
            jpeg = self._encode(frame_of(frame).picture, earned)
        if len(jpeg) > self._credit:
            return None
        self._credit -= len(jpeg)
        return frame.model_copy(update={"encoding": "jpeg", "picture": jpeg})

    def _earn(self, time_ns: int) -> float:
        elapsed_s = 0 if self._last_ns is None else max(0, time_ns - self._last_ns) / NS_PER_S
        self._last_ns = time_ns
        earned = elapsed_s * self._bytes_per_s
        self._credit = min(self._credit + earned, self._bytes_per_s * _MAX_CREDIT_S)
        return earned

    def _encode(self, picture: Picture, earned: float) -> bytes:
        import cv2  # recordings without video need none

        while True:
            encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, self._quality])[1]
            if encoded.size <= self._credit or self._quality == 1:
                break
            self._quality = self._quality * 3 // 4 or 1
        # Small steps keep the quality steady: a jump changes every pixel, which looks like motion.
        allowance = earned + self._credit / 10
        if encoded.size > allowance:
            self._quality = max(1, self._quality - 2)
        elif encoded.size < 0.85 * allowance:
            self._quality = min(self._compression.quality, self._quality + 1)
        return np.asarray(encoded).tobytes()
