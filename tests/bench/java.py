"""Completeness, names, accuracy and cost for HotSpot.

Usage: java.py BUILD [programs|chains|jfr [VERSION...]]
"""

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from measure import PROGRAMS, WORKLOAD_FILES, print_table

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import ROOT, Stacks, Unspool, run, start_process
from recording import finish, recording, wait_for_cpu_time

SOURCES = (PROGRAMS / "JavaCases.java", WORKLOAD_FILES / "JavaPrograms.java")
JAVAC_ARGUMENTS = ("JavaPrograms", "javac", "-d", "out", *SOURCES)
UNKNOWN = "[unknown Java code]_[j]"
MEASURED_CPU_MS = 5000
MAVEN_MODULE_COUNT = 800
MAVEN_PROJECT = """<project><modelVersion>4.0.0</modelVersion><groupId>bench</groupId>
<artifactId>{name}</artifactId><version>1</version>{content}</project>"""
MAVEN_PLUGIN = "<plugin><artifactId>maven-{}-plugin</artifactId><version>{}</version></plugin>"
UNLOADING_CHAIN = re.compile(
    r"main(;outer(;middle(;unload(;call(\d)(;runWorker(;Worker\5\.getAsLong)?)?)?)?)?)?"
)
CHAIN_FLAGS = {
    "forced inlining, deoptimization, G1": (
        *("-Xbatch", "-XX:-TieredCompilation", "-XX:CompileThreshold=100", "-XX:+UseG1GC"),
        *("-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,JavaCases*::*"),
    ),
    "full code cache, Serial": (
        *(
            "-Xbatch",
            "-XX:+UseSerialGC",
            "-DretainedWorkers=400",
            "-XX:ReservedCodeCacheSize=8500k",
        ),
        *(
            "-XX:+UnlockDiagnosticVMOptions",
            "-XX:CodeCacheMinBlockLength=100",
            "-XX:-UseCodeCacheFlushing",
        ),
    ),
    "C1, Parallel, no counters": (
        *("-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:+UseParallelGC", "-XX:-UsePerfData"),
    ),
    "ZGC": ("-XX:+UseZGC",),
}

Rows = Iterator[list[object]]


def find_jdk(version: str) -> Path:
    if version == "17":
        return Path("/usr/lib/jvm/default-java")
    return ROOT / f"build/tools/openjdk-{version}/lib/jvm"


@contextlib.contextmanager
def start_until(text: str, *command: object, **options: object) -> Iterator[subprocess.Popen]:
    """Starts `command`, and yields it once it has printed a line with `text`."""
    with start_process(*command, stdout=subprocess.PIPE, text=True, **options) as target:
        output = ""
        while text not in (line := target.stdout.readline()):
            output += line
            if not line:
                raise SystemExit(f"{command[0]} did not print {text!r}:\n{output[-3000:]}")
        with start_process("cat", stdin=target.stdout, stdout=subprocess.DEVNULL):
            yield target


def start_java(
    unspool: Unspool, version: str, *arguments: object
) -> contextlib.AbstractContextManager[subprocess.Popen]:
    command = (find_jdk(version) / "bin/java", "-cp", unspool.directory, *arguments)
    return start_until("ready", *command, cwd=unspool.directory)


def start_maven(
    unspool: Unspool, version: str
) -> contextlib.AbstractContextManager[subprocess.Popen]:
    """Builds a generated project offline, with Debian's plugins."""
    project = Path(tempfile.mkdtemp(dir=unspool.directory))
    run("cp", "-rs", "/usr/share/maven-repo", project / "repository")
    repository = project / "repository/org/apache/maven/plugins"
    plugins = "".join(
        MAVEN_PLUGIN.format(name, max(os.listdir(repository / f"maven-{name}-plugin"), key=len))
        for name in ("compiler", "resources")
    )
    settings = "<maven.compiler.release>17</maven.compiler.release>"
    content = f"<properties>{settings}</properties><build><plugins>{plugins}</plugins></build>"
    names = [f"module{index}" for index in range(MAVEN_MODULE_COUNT)]
    for name in names:
        (project / name / "src/main/java").mkdir(parents=True)
        (project / name / "pom.xml").write_text(MAVEN_PROJECT.format(name=name, content=content))
        for source in SOURCES:
            (project / name / "src/main/java" / source.name).write_text(source.read_text())
    modules = "".join(f"<module>{name}</module>" for name in names)
    content = f"<packaging>pom</packaging><modules>{modules}</modules>"
    (project / "pom.xml").write_text(MAVEN_PROJECT.format(name="all", content=content))
    command = ("mvn", "-B", "-o", f"-Dmaven.repo.local={project}/repository", "compile")
    environment = os.environ | {"JAVA_HOME": str(find_jdk(version))}
    return start_until("Building module30 ", *command, cwd=project, env=environment)


def record_target(unspool: Unspool, pid: int, cpu_ms: int, *options: object) -> Stacks:
    with recording(unspool, "--no-inline", *options, "-p", pid) as recorder:
        wait_for_cpu_time(pid, cpu_ms)
        finish(recorder, signal.SIGINT)
    return unspool.stacks()


def is_java_frame(frame: str) -> bool:
    return frame.endswith(("_[j]", "_[i]"))


def measure_programs(unspool: Unspool, version: str) -> Rows:
    """JDK|program|samples with Java frames|complete %|named Java frames %"""
    starters = {
        "javac": lambda: start_java(unspool, version, *JAVAC_ARGUMENTS),
        "HTTP": lambda: start_java(unspool, version, "JavaPrograms", "http"),
        "Maven": lambda: start_maven(unspool, version),
    }
    for name, start in starters.items():
        with start() as target:
            stacks = record_target(unspool, target.pid, 2 * MEASURED_CPU_MS, "-F", 1999)
        stacks = stacks.where(lambda stack: any(map(is_java_frame, stack)))
        frames: Counter[str] = Counter()
        for stack, weight in stacks.items():
            for frame in filter(is_java_frame, stack):
                frames[frame] += weight
        complete = 100 - 100 * stacks.share("[truncated]")
        named = 100 - 100 * frames[UNKNOWN] / frames.total()
        yield [version, name, stacks.total(), f"{complete:.2f}", f"{named:.3f}"]


def has_wrong_name(stack: tuple[str, ...]) -> bool:
    """Compares the numbers in the names, and the methods of a complete stack with the source."""
    names = [frame[:-4] for frame in stack if is_java_frame(frame)]
    if len(set(re.findall(r"JavaCases(?:\.call|\$Worker)(\d)", ";".join(names)))) > 1:
        return True
    if "[truncated]" in stack or UNKNOWN in stack or not any("runWorker" in name for name in names):
        return False
    methods = [re.sub(r"^JavaCases[.$]", "", name) for name in names if "." in name]
    return not UNLOADING_CHAIN.fullmatch(";".join(methods))


def measure_chains(unspool: Unspool, version: str) -> Rows:
    """JDK|configuration|samples|in a named worker|wrong|in an inline guard|code cache full"""
    for name, flags in CHAIN_FLAGS.items():
        arguments = (*flags, "-Xmx64m", "-Xlog:disable", "JavaCases", "unload", 600_000)
        with start_java(unspool, version, *arguments) as target:
            stacks = record_target(unspool, target.pid, MEASURED_CPU_MS, "-F", 10_000)
            status = run(find_jdk(version) / "bin/jcmd", target.pid, "Compiler.codecache").stdout
        stacks = stacks.where(lambda stack: stack[0] == "measured")
        named = stacks.where(lambda stack: re.search(r"\$Worker\d", str(stack)))
        mismatched = stacks.where(has_wrong_name)
        # The guard before speculatively inlined code has the position of that code's safepoint.
        speculative = mismatched.where(lambda stack: "getAsLong_[i]" in str(stack))
        wrong = Stacks(mismatched - speculative)
        full_count = re.search(r"full_count=(\d+)", status)[1]
        if wrong:
            print(wrong)
        counts = (part.total() for part in (stacks, named, wrong, speculative))
        yield [version, name, *counts, full_count]


def get_total_shares(stacks: Stacks) -> Counter[str]:
    shares: Counter[str] = Counter()
    for stack, weight in stacks.items():
        for name in set(stack):
            shares[name] += 100 * weight / stacks.total()
    return shares


def read_jfr_stacks(jdk: Path, path: Path) -> Stacks:
    options = ("--json", "--stack-depth", 2048, "--events", "jdk.ExecutionSample")
    stacks = Stacks()
    document = json.loads(run(jdk / "bin/jfr", "print", *options, path).stdout)
    for event in document["recording"]["events"]:
        methods = (frame["method"] for frame in event["values"]["stackTrace"]["frames"])
        stacks[tuple(f"{m['type']['name'].replace('/', '.')}.{m['name']}" for m in methods)] += 1
    return stacks


def measure_jfr(unspool: Unspool, version: str) -> Rows:
    """JDK|JFR samples|unspool samples|median difference|largest|its method"""
    jdk, path = find_jdk(version), unspool.directory / "profile.jfr"
    arguments = ("-XX:FlightRecorderOptions:stackdepth=2048", *JAVAC_ARGUMENTS)
    settings = ("+jdk.ExecutionSample#enabled=true", "+jdk.ExecutionSample#period=10ms")
    with start_java(unspool, version, *arguments) as jvm:
        run(jdk / "bin/jcmd", jvm.pid, "JFR.start", "name=a", "settings=none", *settings)
        stacks = record_target(unspool, jvm.pid, 3 * MEASURED_CPU_MS)
        run(jdk / "bin/jcmd", jvm.pid, "JFR.stop", "name=a", f"filename={path}")
    theirs, ours = read_jfr_stacks(jdk, path), Stacks()
    # JFR samples a thread only while it runs Java code.
    for stack, weight in stacks.items():
        if is_java_frame(stack[-1]):
            ours[tuple(frame[:-4] for frame in stack if is_java_frame(frame))] += weight
    our_shares, their_shares = get_total_shares(ours), get_total_shares(theirs)
    heaviest = [name for name, _ in their_shares.most_common() if "$$Lambda" not in name][:100]
    differences = {name: abs(our_shares[name] - their_shares[name]) for name in heaviest}
    method = max(differences, key=differences.get)
    figures = (statistics.median(differences.values()), differences[method])
    yield [version, theirs.total(), ours.total(), *(f"{value:.1f}" for value in figures), method]


JOBS = {"programs": measure_programs, "chains": measure_chains, "jfr": measure_jfr}


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        unspool = Unspool(Path(sys.argv[1]).resolve(), Path(directory))
        run(find_jdk("17") / "bin/javac", "-d", directory, *SOURCES)
        for name in sys.argv[2:3] or JOBS:
            versions = sys.argv[3:] or ["17", "21", "25"]
            rows = [row for version in versions for row in JOBS[name](unspool, version)]
            print_table(f"Java: {name}", JOBS[name].__doc__.split("|"), rows)


if __name__ == "__main__":
    main()
