"""Each format read back into weights by stack: a tuple of names from root to leaf."""

import base64
import gzip
import hashlib
import html
import json
import os
import re
import tempfile
import time
from collections import Counter
from pathlib import Path

import schemas
from harness import run, start_process

LOWEST_CONTEXT_MARKER = 2**64 - 4095
KERNEL_PID = 2**32 - 1

# Loads a file as speedscope's command does, presses Ctrl-S, and shows what that would save.
SPEEDSCOPE_SCRIPT = """
speedscope.loadFileFromBase64("a.folded", "%s");
const timer = setInterval(
  () => dispatchEvent(new KeyboardEvent("keydown", { key: "s", ctrlKey: true })), 100);
HTMLAnchorElement.prototype.click = () => {};
window.Blob = class extends Blob {
  constructor(parts) {
    super(parts);
    clearInterval(timer);
    document.documentElement.appendChild(document.createElement("output")).textContent = parts[0];
  }
};
"""


def md5_prefix(name: str) -> int:
    return int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "big")


def speedscope(path: Path) -> Counter:
    page = schemas.require_tool("viewers/node_modules/speedscope/dist/release/index.html")
    script = path.with_suffix(".js")
    script.write_text(SPEEDSCOPE_SCRIPT % base64.b64encode(path.read_bytes()).decode())
    dom = run(
        *["chromium", "--headless", "--no-sandbox", "--enable-unsafe-swiftshader"],
        *["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"],
        *[f"--user-data-dir={path.parent / 'browser'}", "--virtual-time-budget=20000"],
        *["--dump-dom", f"{page.as_uri()}#localProfilePath={script}"],
    ).stdout
    saved = json.loads(html.unescape(re.search("<output>(.*?)</output>", dom)[1]))
    (profile,) = saved["profiles"]
    stacks, stack, before = Counter(), (), 0
    for event in profile["events"]:
        stacks[stack] += event["at"] - before
        name, before = saved["shared"]["frames"][event["frame"]]["name"], event["at"]
        stack = (*stack, name) if event["type"] == "O" else stack[:-1]
    return +stacks


def go_pprof(path: Path, *options, **settings):
    return run("go", "tool", "pprof", *options, path, **settings).stdout


class Pprof:
    """A profile after `go tool pprof` has parsed, validated and rewritten it."""

    def __init__(self, path: Path):
        data = gzip.decompress(go_pprof(path, "-proto", "-output=/dev/stdout", text=False))
        self.profile = profile = schemas.ours("pprof.Profile").FromString(data)
        self.text = text = profile.string_table
        self.types = [(text[t.type], text[t.unit]) for t in profile.sample_type]
        self.default = text[profile.default_sample_type]
        self.functions = {function.id: function for function in profile.function}
        self.locations = {location.id: location for location in profile.location}

    def lines(self, sample) -> list[tuple]:
        lines = [line for id in sample.location_id for line in self.locations[id].line]
        pairs = [(self.functions[line.function_id], line.line) for line in reversed(lines)]
        return [(self.text[f.name], self.text[f.filename], line) for f, line in pairs]

    def labels(self, sample) -> dict:
        labels = {self.text[each.key]: self.text[each.str] or each.num for each in sample.label}
        assert len(labels) == len(sample.label)
        return labels

    def stacks(self, kind: str) -> Counter:
        index = [name for name, _ in self.types].index(kind)
        stacks = Counter()
        for sample in self.profile.sample:
            stacks[tuple(name for name, _, _ in self.lines(sample))] += sample.value[index]
        return +stacks


class Otlp:
    def __init__(self, path: Path, message=None):
        self.request = schemas.decode(message or schemas.ours("otlp.Request"), path)
        self.tables = self.request.dictionary
        self.text = self.tables.string_table

    def attributes(self, indices) -> dict:
        entries = [self.tables.attribute_table[index] for index in indices]
        return {
            self.text[e.key_strindex]: e.value.string_value or e.value.int_value for e in entries
        }

    def kind(self, profile) -> tuple:
        kind = profile.sample_type
        return self.text[kind.type_strindex], self.text[kind.unit_strindex]

    def profiles(self):
        for resource in self.request.resource_profiles:
            labels = {pair.key: pair.value.string_value for pair in resource.resource.attributes}
            for scope in resource.scope_profiles:
                yield from ((labels, profile) for profile in scope.profiles)

    def lines(self, sample) -> list[tuple]:
        indices = self.tables.stack_table[sample.stack_index].location_indices
        lines = [line for index in indices for line in self.tables.location_table[index].lines]
        pairs = [(self.tables.function_table[x.function_index], x.line) for x in reversed(lines)]
        return [(self.text[f.name_strindex], self.text[f.filename_strindex], n) for f, n in pairs]

    def stacks(self, kind: str) -> Counter:
        stacks = Counter()
        for _, profile in self.profiles():
            for sample in profile.samples if self.kind(profile)[0] == kind else []:
                stacks[tuple(name for name, _, _ in self.lines(sample))] += sum(sample.values)
        return stacks


class Firefox:
    def __init__(self, path: Path):
        self.profile = json.loads(gzip.decompress(path.read_bytes()).decode())
        self.shared = self.profile["shared"]
        self.threads = self.profile["threads"]
        tables = [table for table in self.shared.values() if isinstance(table, dict)]
        for table in tables + [thread["samples"] for thread in self.threads]:
            assert {len(c) for c in table.values() if isinstance(c, list)} == {table["length"]}

    def frames(self, stack) -> list[int]:
        table, frames = self.shared["stackTable"], []
        while stack is not None:
            frames.append(table["frame"][stack])
            assert table["prefix"][stack] is None or table["prefix"][stack] < stack
            stack = table["prefix"][stack]
        return frames[::-1]

    def name(self, frame: int) -> str:
        function = self.shared["frameTable"]["func"][frame]
        return self.shared["stringArray"][self.shared["funcTable"]["name"][function]]

    def stacks(self) -> Counter:
        stacks = Counter()
        for samples in (thread["samples"] for thread in self.threads):
            assert samples["time"] == sorted(samples["time"])
            weights = samples["weight"] or [1] * samples["length"]
            for stack, weight in zip(samples["stack"], weights, strict=True):
                stacks[tuple(map(self.name, self.frames(stack)))] += weight
        return stacks


def firefox_self_weights(path: Path) -> Counter:
    """By function, from the Firefox Profiler's own loader and call tree."""
    program = schemas.require_tool("viewers/node_modules/.bin/profiler-cli")
    weights = Counter()
    with tempfile.TemporaryDirectory() as directory:  # its socket needs a short path
        settings = {"PROFILER_CLI_SESSION_DIR": directory, "PROFILER_CLI_NO_SYMBOLICATE": "1"}
        environment = os.environ | settings

        def run_client(*words, **options):
            return run(program, *words, "--session", "test", env=environment, **options)

        # `load` gives its daemon only half a second to start, too little on a busy machine.
        with start_process(
            program, "--daemon", path, "--session", "test", env=environment
        ) as daemon:
            deadline = time.monotonic() + 60
            # A request sent too early makes the client delete the session as stale.
            while (
                not Path(directory, "current.txt").exists()
                or run_client("status", check=False).returncode
            ):
                assert daemon.poll() is None and time.monotonic() < deadline
                time.sleep(0.05)
            for index in range(len(Firefox(path).threads)):
                options = ["--thread", f"t-{index}", "--limit", 0, "--include-idle", "--json"]
                for row in json.loads(run_client("thread", "functions", *options).stdout)[
                    "functions"
                ]:
                    weights[row["name"]] += row["selfSamples"]
    return +weights


def chromium_stacks(profile) -> Counter:
    """The format has no names: a frame is its module's name hash and its address."""
    stacks = Counter()
    for sample in profile.sample:
        frames = [(profile.module_id[e.module_id_index], e.address) for e in sample.entry]
        stacks[tuple((m.name_md5_prefix, address) for m, address in frames[::-1])] += sample.count
    return stacks


def perfprofd_samples(record):
    """Replays the events. Yields each sample, its thread's name and its (file, offset) frames."""
    mappings, names = {KERNEL_PID: []}, {}
    for event in record.events:
        if event.HasField("mmap_event"):
            mappings.setdefault(event.mmap_event.pid, []).append(event.mmap_event)
        elif event.HasField("comm_event"):
            names[event.comm_event.tid] = event.comm_event.comm
        else:
            sample, frames = event.sample_event, []
            known = mappings.get(sample.pid, []) + mappings[KERNEL_PID]
            addresses = [a for a in sample.callchain if a < LOWEST_CONTEXT_MARKER]
            assert sample.ip == addresses[0]
            for address in reversed(addresses):
                (frame,) = {
                    (m.filename, address - m.start + m.pgoff)
                    for m in known
                    if 0 <= address - m.start < m.len
                }
                frames.append(frame)
            yield sample, names.get(sample.tid), frames


def perfprofd_stacks(record, weigh=lambda sample: 1) -> Counter:
    """A frame that symbol_info does not name stays a (file, offset)."""
    symbols = {info.filename: info.symbols for info in record.symbol_info}

    def name(file, offset):
        found = (s.name for s in symbols.get(file, []) if 0 <= offset - s.addr < s.size)
        return next(found, (file, offset))

    stacks = Counter()
    for sample, _, frames in perfprofd_samples(record):
        stacks[tuple(name(*frame) for frame in frames)] += weigh(sample)
    return stacks
