"""What every reader of pictures shares."""

import os

import cv2

MIN_FRAME_SIDE_PX = 16


def silence_opencv() -> None:
    """It and FFmpeg print their own account of a fault beside ours, with a stream's password in it."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
