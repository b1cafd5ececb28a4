"""Names and callers of generated code: a toy JIT that reuses an address, and Node."""

import gzip
import re

import perfetto
import pytest
from harness import PROGRAMS, Stacks, run
from recording import LIBRARY

RATE = ("-F", "1999")
ANONYMOUS = "[anonymous code]_[j]"
OWN_TMP = "mount -t tmpfs none /tmp && cp ./* /tmp && cd /tmp"


def contained(*command, setup=":"):
    """Wraps `command` to run as pid 1, with a temporary copy of the scratch directory at /tmp."""
    script = f'{OWN_TMP} && {setup} && exec "$@"'
    return ("unshare", "-mpf", "--kill-child", "--mount-proc", "sh", "-c", script, "-", *command)


@pytest.fixture
def toy(compile_program, tmp_path):
    """Returns a relative path, because replacing /tmp hides the scratch directory."""
    (tmp_path / "toy").write_bytes(compile_program("toy_jit.c").read_bytes())
    (tmp_path / "toy").chmod(0o755)
    return "./toy"


def get_leaf_names(stacks: Stacks, turn: int) -> Stacks:
    names = Stacks()
    for stack, weight in stacks.containing(f"work_{turn}").items():
        at = stack.index(f"work_{turn}")
        assert stack[1] == "_start" and stack[at - 2].startswith("run"), stack
        names[stack[at - 1],] += weight
    return names


@pytest.mark.parametrize(("mode", "min_share"), [("dump", 1), ("buffered dump", 0.1), ("map", 0.3)])
def test_a_reused_address_has_the_name_of_its_time(unspool, toy, mode, min_share):
    stacks = unspool.profile(*RATE, "--", *contained(toy, mode, 400))
    for turn in range(3):
        names = get_leaf_names(stacks, turn)
        assert set(names) <= {(f"code_{turn}_[j]",), (ANONYMOUS,)}
        assert names[f"code_{turn}_[j]",] >= min_share * names.total() > 0


def test_jitdump_gives_lines(unspool, toy):
    unspool("record", *RATE, "--", toy, "dump", 60)
    assert re.search(r"toy\.src:11\b", unspool("report", "--lines", "code_1").stdout)


def test_delayed_map_gives_no_wrong_name(unspool, toy):
    stacks = unspool.profile(*RATE, "--", *contained(toy, "buffered map", 80))
    for turn in range(3):
        assert set() < set(get_leaf_names(stacks, turn)) <= {(f"code_{turn}_[j]",), (ANONYMOUS,)}


def test_code_that_replaces_listed_code_does_not_get_its_name(unspool, toy):
    stacks = unspool.profile(*RATE, "--", *contained(toy, "once dump", 800))
    assert get_leaf_names(stacks, 0)["code_0_[j]",]
    assert set(get_leaf_names(stacks, 1)) == set(get_leaf_names(stacks, 2)) == {(ANONYMOUS,)}


def test_library_without_build_id_is_read_when_mapped_right_after_writing(
    unspool, toy, compile_program
):
    library = compile_program("toy_jvm.c", *LIBRARY, "-Wl,--build-id=none")
    script = f'cp {library} "$0.so" && LD_PRELOAD="./$0.so" exec {toy} none 30'
    for attempt in range(5):
        assert "cannot use" not in unspool("record", "-v", "--", "sh", "-c", script, attempt).stderr


def test_map_in_host_tmp(unspool, toy):
    script = f"echo /tmp/perf-$$.map; exec {toy} map 400"
    path = unspool("record", *RATE, "--", "sh", "-c", script).stdout.strip()
    run("rm", path)
    assert unspool.stacks().containing("code_0_[j]", "work_0")


LINE = "echo 70000000 100 injected >"


@pytest.mark.parametrize(
    ("mode", "setup", "diagnostic"),
    [
        ("foreign map", ":", "user or root owns"),
        ("foreign dump", ":", "user or root owns"),
        ("none", f"{LINE}/tmp/perf-1.map && touch -d -1min /tmp/perf-1.map", "have its runtime"),
        ("none", f"{LINE}/tmp/other && ln -s other /tmp/perf-1.map", "a regular file"),
        ("none", "mkfifo /tmp/perf-1.map", "a regular file"),
    ],
    ids=["foreign map", "foreign dump", "left over", "link", "fifo"],
)
def test_untrusted_or_stale_file_is_ignored(unspool, toy, mode, setup, diagnostic):
    summary = unspool("record", *RATE, "--", *contained(toy, mode, 200, setup=setup)).stderr
    assert set(get_leaf_names(unspool.stacks(), 1)) == {(ANONYMOUS,)}
    assert diagnostic in summary


def get_share_with_chain(stacks: Stacks, root: str, chain: list[str]) -> float:
    """Of the measured thread's samples, those whose own functions are a start of the chain."""

    def is_correct(stack):
        found = [frame.removesuffix("_[j]").removesuffix("_[i]") for frame in stack[1:]]
        ours = [name for name in found if name in chain]
        return root in stack[1] and ours and ours == chain[: len(ours)]

    measured = stacks.where(lambda stack: stack[0] == "measured")
    assert measured.total() > 200
    return measured.where(is_correct).total() / measured.total()


NODE_CHAIN = ["outer", "middle", "inner", "tiny"]
NODE_CASES = [
    ("--perf-basic-prof", "native", "JsonParser"),
    ("--perf-basic-prof", "garbage", "Scavenge"),
    ("--perf-prof", "calls", "tiny"),
    ("--perf-basic-prof --no-opt --no-sparkplug", "calls", "Handler"),
    ("--perf-basic-prof --no-opt --always-sparkplug", "calls", "Baseline"),
]


@pytest.mark.parametrize(("flags", "work", "frame"), NODE_CASES)
def test_node_stacks_are_complete_and_named(plain_unspool, flags, work, frame):
    (plain_unspool.directory / "mixed.js").write_bytes((PROGRAMS / "mixed.js").read_bytes())
    node = ("node", "--interpreted-frames-native-stack", "--no-turbo-inlining", *flags.split())
    stacks = plain_unspool.profile(*RATE, "--", *contained(*node, "mixed.js", 400, work))
    frames = {frame for stack in stacks for frame in stack}
    assert get_share_with_chain(stacks, "_start", NODE_CHAIN) >= 0.99
    inner_names = [name for name in frames if re.match(r"inner( |$|_\[)", name)]
    assert inner_names in (["inner"], ["inner_[j]"])
    assert any(frame in name for name in frames)


def test_late_names_reach_every_format(unspool, toy):
    script = ("sh", "-c", f'echo $$ >pid && {OWN_TMP} && exec "$@"', "-")
    unspool("record", *RATE, "--", "unshare", "-m", *script, toy, "buffered dump", 400)
    assert "code_2" in unspool("report").stdout
    pid = (unspool.directory / "pid").read_text().strip()
    for name in ("pprof", "firefox", "otlp", "perfprofd", "svg", "folded"):
        unspool("convert", "unspool.pftrace", "--pid", pid, "--format", name, "-o", name)
        data = (unspool.directory / name).read_bytes()
        assert b"code_2" in (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data), name
    unspool("convert", "unspool.pftrace", "-o", "copy.pftrace")
    copy = unspool.directory / "copy.pftrace"
    assert perfetto.stacks(copy).containing("code_2", "work_2")
    assert not perfetto.problems(copy)
