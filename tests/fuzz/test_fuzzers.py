"""Runs each libFuzzer target: briefly, or for --fuzz-seconds with a corpus that is kept.

Logs, and inputs that fail, are left in build/fuzz/runs. To reproduce, run the target on one.
"""

import re
import resource
import subprocess
from pathlib import Path

import pytest
from harness import ROOT
from seeds import Seeds

FUZZ = ROOT / "build" / "fuzz"
BRIEF_SECONDS = 3
LIMITS = ["-timeout=60", "-rss_limit_mb=2048"]


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@pytest.mark.parametrize("name", sorted(s.stem for s in Path(__file__).parent.glob("*.c")))
def test_fuzzer(name, plain_unspool, compile_program, pytestconfig, tmp_path):
    seconds = pytestconfig.getoption("--fuzz-seconds")
    results = FUZZ / "runs" / name
    corpus = (results if seconds else tmp_path) / "corpus"
    for directory in [results, corpus]:
        directory.mkdir(parents=True, exist_ok=True)
    seeds = Seeds(plain_unspool, compile_program).generate_corpus(name)
    for index, seed in enumerate(seeds):
        (corpus / f"seed-{index}").write_bytes(seed)

    # A shell forks the fuzzer, so that pytest's peak RSS does not count against its limit.
    command = ["sh", "-c", '"$@" || exit', "sh", FUZZ / "tests" / "fuzz" / name]
    command += [corpus, *LIMITS, f"-artifact_prefix={results}/"]
    command += [f"-max_total_time={seconds or BRIEF_SECONDS}", f"-seed={0 if seconds else 1}"]
    # Messages about bad input are muted, but not the sanitizers' reports.
    command += ["-close_fd_mask=3", "-print_funcs=0"]
    before = get_child_cpu_seconds()
    with open(results / "log", "w") as log:
        status = subprocess.run(command, stderr=log, cwd=tmp_path).returncode
    log = (results / "log").read_text(errors="replace")
    assert status == 0, re.sub(r"^#\d+\t.*\n", "", log, flags=re.MULTILINE)

    executions = int(re.search(r"^Done (\d+) runs", log, re.MULTILINE)[1])
    print(f"\n{name}: {executions:,} executions in {get_child_cpu_seconds() - before:.0f} s of CPU")
    assert executions >= len(set(seeds))
