"""A process's peak memory. getrusage would also count the process that started it."""

import re
from pathlib import Path


def resident_peak(process: int) -> int:
    """In bytes, or 0 once the process has exited."""
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return 1024 * int(kibibytes[0]) if kibibytes else 0
