"""Each directory of user/ includes only from those that docs/architecture.md lists below it."""

import re

from harness import ROOT


def test_folders_use_only_those_below_them():
    layers = re.findall(r"^\| `user/(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert sorted(layers) == sorted(directory.name for directory in (ROOT / "user").iterdir())
    upward = [
        f"{source.relative_to(ROOT)} includes from {used}"
        for depth, layer in enumerate(layers)
        for source in (ROOT / "user" / layer).rglob("*.[ch]")
        for used in re.findall(r'#include "(\w+)/', source.read_text())
        if used in layers[:depth]
    ]
    assert not upward


def test_unwinder_and_elf_reader_mention_no_runtime():
    # "go" and "node" in lower case are ordinary words, so they count only inside identifiers.
    runtime_name = re.compile(
        r"\b(Go|Node)\b|(?i:(\b|_)(go|node)_|_go\b|/go\.h|goroutine|pclntab|(\b|_)v8(\b|_)"
        r"|hotspot|jvm|java|python|ruby|php)"
    )
    sources = [
        path for name in ("unwind", "elf") for path in (ROOT / "user" / name).rglob("*.[ch]")
    ]
    mentions = [
        f"{source.relative_to(ROOT)}: {line.strip()}"
        for source in sources
        for line in [source.name, *source.read_text().splitlines()]
        if runtime_name.search(line)
    ]
    assert sources
    assert not mentions
