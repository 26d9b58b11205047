"""Shifts `time.time()` by the seconds held in a file, which a test may change at any moment."""

import mmap
import os
import struct
import time
from pathlib import Path

if "TEST_CLOCK_FILE" in os.environ:
    with Path(os.environ["TEST_CLOCK_FILE"]).open("rb") as file:
        offset = mmap.mmap(file.fileno(), 8, access=mmap.ACCESS_READ)
    real_time = time.time
    time.time = lambda: real_time() + struct.unpack("d", offset)[0]
