"""Finds what would not work on a Mac in C++, shell scripts and genrules. Run it as `./dev lint`.

In a script, the comment "Linux only." excuses its own line, or in the first three lines the whole
file. Nothing excuses syntax that bash 3.2 cannot parse, since it reads the file all the same.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

Rules = dict[str, str]  # A pattern, and what to say where it matches.

EXCUSE = "Linux only."
# The system's calls, the back ends that only one system has, and the tests of whole jobs.
MAY_KNOW_THE_SYSTEM = re.compile(
    r"kernels/(base|cuda|mps)/|comm/nccl/|plugins/(cuda|mps)\.|tests/|.*_test\.cc$"
)

BELONGS_IN_BASE = "is not on both Linux and macOS. Put the call behind a header of kernels/base"
CPP: Rules = {
    r"<(linux|asm|bits|gnu|mach|mach-o|malloc)/[\w/.]+>": BELONGS_IN_BASE,
    r"<(malloc|sched|endian|byteswap|elf|link|features|\w*intrin|cpuid|arm_neon)\.h>": (
        BELONGS_IN_BASE
    ),
    r"<sys/(epoll|eventfd|signalfd|timerfd|inotify|prctl|syscall|sysinfo|sendfile|auxv|vfs|statfs"
    r"|event|sysctl)\.h>": BELONGS_IN_BASE,
    r'"/(proc|sys)/': BELONGS_IN_BASE,
    r"\b(pipe2|accept4|dup3|ppoll|memfd_create|(posix_)?fallocate|posix_fadvise|fdatasync|prlimit"
    r"|mremap|getrandom|sigtimedwait|sigwaitinfo|gettid|syscall|memrchr|secure_getenv"
    r"|sched_[gs]et\w+|pthread_\w+_np|_mm\d*_\w+|__builtin_(cpu|ia32)_\w+)(?=\()": BELONGS_IN_BASE,
    r"\b(SOCK_(CLOEXEC|NONBLOCK)|O_(DIRECT|PATH|TMPFILE|NOATIME)|MAP_(POPULATE|HUGETLB)"
    r"|MADV_\w*HUGEPAGE|SO_PEERCRED|TCP_(KEEPIDLE|USER_TIMEOUT)|HOST_NAME_MAX|SIGRTMIN"
    r"|st_[amc]tim(espec)?|__linux__|__APPLE__|__x86_64__|__aarch64__)\b": BELONGS_IN_BASE,
}

NOT_IN_OLD_BASH = "is not in bash 3.2, which macOS ships"
BASH_SYNTAX: Rules = {
    r"(?<!\|)\|&|&>>|;;?&|\bcoproc\b|(\[\[|&&|\|\||!) +-v ": NOT_IN_OLD_BASH,
}
BASH_FEATURES: Rules = {
    r"\b(mapfile|readarray|BASHPID|EPOCHSECONDS|EPOCHREALTIME|SRANDOM)\b": NOT_IN_OLD_BASH,
    r"\b(local|declare|typeset) +-\w*[Anglu]|\bwait +-n|\bread +(-\w+ +)*-\w*[iN]": NOT_IN_OLD_BASH,
    r"\bshopt .*\b(globstar|lastpipe|inherit_errexit)\b": NOT_IN_OLD_BASH,
    r"\$\{\w+(\[[^]]*\])?(\^|,|@[A-Za-z])|\$\{\w+\[-\d|\$\{\w+:\d*:-\d": NOT_IN_OLD_BASH,
    r"(?<!\$)\{\w+\}[<>]|\{\d+\.\.\d+\.\.\d+\}|%\([^)]*\)T": NOT_IN_OLD_BASH,
}

GNU_OPTIONS = {
    "cp": "tTu",
    "cut": "z",
    "date": "d",
    "du": "b",
    "grep": "P",
    "ln": "rT",
    "mktemp": "p",
    "mv": "tTu",
    "od": "w",
    "readlink": "em",
    "sed": "isz",
    "stat": "c",
    "xargs": "d",
}
ARGUMENTS = r"(?: +[^ |;&)]+)*? +"
WITHOUT_LONG_OPTIONS = "|".join(
    sorted({*GNU_OPTIONS, "cat", "chmod", "mkdir", "rm", "touch", "tr", "wc"} - {"grep"})
)
TOOLS: Rules = {
    r"(?<![\w./-])(flock|nproc|ldconfig|ldd|tac|timeout|setsid|shuf|getent|lscpu|taskset|numfmt"
    r"|sha\d+sum|md5sum|objcopy|readelf)(?![\w.(=-]| =)": "is not a command that macOS ships",
    rf"\b({WITHOUT_LONG_OPTIONS}){ARGUMENTS}--[a-z]+": "takes only short options on macOS",
    rf"\bfind{ARGUMENTS}-(xtype|printf|regextype|readable|writable|executable)\b": "is GNU's",
    r"\bhead +-[nc] *-\d|\bsed .*\\[+?|sw]": "is GNU's",
    **{
        rf"\b{tool}{ARGUMENTS}-[A-Za-z]*[{letters}]": "is GNU's"
        for tool, letters in GNU_OPTIONS.items()
    },
}


def rules_for(path: str, lines: list[str]) -> tuple[Rules, Rules]:
    """The rules that always hold for the file, and those that a line can be excused from."""
    if path.endswith((".cc", ".h")):
        return {} if MAY_KNOW_THE_SYSTEM.match(path) else CPP, {}
    if path.endswith((".cu", ".cuh", ".proto")):
        return {}, {}
    if path.endswith((".bazel", ".bzl", "WORKSPACE")):
        # A genrule's command is the shell's.
        return {}, {**BASH_SYNTAX, **BASH_FEATURES, **TOOLS}
    is_excused = any(line.startswith("#") and line.endswith(EXCUSE) for line in lines[:3])
    return BASH_SYNTAX, {} if is_excused else {**BASH_FEATURES, **TOOLS}


def faults_in(path: str, text: str) -> Iterator[str]:
    lines = text.splitlines()
    always, excusable = rules_for(path, lines)
    comment = re.compile(r"(^|\s)//.*" if path.endswith((".cc", ".h")) else r"(^|\s)#.*")
    for number, line in enumerate(lines, 1):
        code = comment.sub("", line)
        rules = always if line.endswith(f"# {EXCUSE}") else always | excusable
        for pattern, advice in rules.items():
            if found := re.search(pattern, code):
                yield f"{path}:{number}: {found[0].strip()} {advice}"


def main() -> int:
    faults = [fault for path in sys.argv[1:] for fault in faults_in(path, Path(path).read_text())]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
