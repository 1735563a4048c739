"""The linter that keeps the tree fit for macOS."""

import pytest

from portability import faults_in


def faults(path, text):
    return list(faults_in(path, text))


@pytest.mark.parametrize(
    "line",
    [
        "#include <sys/eventfd.h>",
        "#include <linux/futex.h>",
        "#include <immintrin.h>",
        "#include <mach/mach.h>",
        'std::ifstream status("/proc/self/status");',
        "pipe2(ends, O_CLOEXEC);",
        "socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);",
        "sched_getaffinity(0, size, &mask);",
        "return facts.st_mtim.tv_sec;",
        "_mm_pause();",
        "#ifdef __APPLE__",
    ],
)
def test_a_call_of_one_system_is_allowed_only_in_base(line):
    (fault,) = faults("scheduler/worker/worker.cc", "int a;\n" + line)
    assert fault.startswith("scheduler/worker/worker.cc:2: ")
    assert "kernels/base" in fault
    assert faults("kernels/base/os/process_linux.cc", line) == []
    assert faults("scheduler/worker/worker.cc", "// " + line) == []


@pytest.mark.parametrize(
    "line",
    [
        "mapfile -t names <file",
        "local -n files=$1",
        "declare -A seen",
        'echo "${name^^}"',
        'echo "${name,,}"',
        'echo "${names[@]@Q}"',
        'echo "${names[-1]}"',
        "exec {lock}>file",
        "wait -n",
        "  flock 9",
        'make -j "$(nproc)"',
        "sha256sum file",
        "find . -type f -printf %s",
        "find . -xtype l",
        "sed -i s/a/b/ file",
        r"sed 's/a\+/b/'",
        "stat -c %s file",
        "od -An -w16 file",
        "cp -fT a b",
        "head -n -1 file",
        "mktemp --suffix .cc",
    ],
)
def test_a_newer_bash_or_a_gnu_tool_is_found_unless_excused(line):
    assert len(faults("tools/a.sh", line)) == 1
    assert len(faults("a/BUILD.bazel", f'cmd = """\n{line}\n"""')) == 1
    assert faults("tools/a.sh", line + " # Linux only.") == []
    assert faults("tools/a.sh", "# Packs. Linux only.\n" + line) == []


@pytest.mark.parametrize("line", ["make |& tee log", "make &>>log", "a) b ;;&", "[[ -v name ]]"])
def test_nothing_excuses_what_the_old_bash_cannot_parse(line):
    assert len(faults("tools/a.sh", f"# Linux only.\n{line} # Linux only.")) == 1


@pytest.mark.parametrize(
    "line",
    [
        'echo "${#names[@]}" "${name%%.*}" "${@:2}" "${!array}" # mapfile',
        "a || b &>/dev/null",
        "find . -newer stamp -print -quit | sort -u",
        "sed -n 's/a/b/p' file | grep -i a",
        "od -An -v -tu1 file",
        "cp -f a b && mv -f b c && ln -sfn c d && readlink -f d",
        "fuzzer -timeout=30",
        'timeout = "long",',
    ],
)
def test_what_macos_has_passes(line):
    assert faults("tools/a.sh", line) == []
