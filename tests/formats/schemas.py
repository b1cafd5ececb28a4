"""Protobuf message classes, from our subsets and from the upstream schemas."""

import ast
import functools
import os
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from harness import ROOT, run

TOOLS = ROOT / "build" / "tools"


def require_tool(path: str) -> Path:
    if not (TOOLS / path).exists():
        pytest.skip(f"build/tools/{path} is missing: `make deps test` installs it")
    return TOOLS / path


def build_message_class(files, name: str):
    """Files are FileDescriptorProtos, each after those that it imports."""
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return message_factory.MessageFactory(pool).GetPrototype(pool.FindMessageTypeByName(name))


@functools.cache
def compile_schema(proto: Path, name: str):
    command = ["protoc", f"-I{proto.parent}", "--include_imports", "-o/dev/stdout", proto]
    files = descriptor_pb2.FileDescriptorSet.FromString(run(*command, text=False).stdout).file
    return build_message_class(files, name)


def ours(name: str):
    return compile_schema(ROOT / "protos" / f"{name.split('.')[0]}.proto", name)


def upstream(file: str, name: str):
    directory = os.environ.get("UPSTREAM_PROTOS") or pytest.skip("UPSTREAM_PROTOS is not set")
    return compile_schema(Path(directory) / file, name)


def extract_descriptor(module: Path):
    """A generated module requires a newer runtime than Debian's, but its descriptor does not."""
    literals = (n.value for n in ast.walk(ast.parse(module.read_text())) if type(n) is ast.Constant)
    data = max((value for value in literals if isinstance(value, bytes)), key=len)
    return descriptor_pb2.FileDescriptorProto.FromString(data)


def official_otlp():
    directory = require_tool("opentelemetry-proto") / "opentelemetry" / "proto"
    modules = [
        "common/v1/common",
        "resource/v1/resource",
        "profiles/v1development/profiles",
        "collector/profiles/v1development/profiles_service",
    ]
    files = [extract_descriptor(directory / f"{module}_pb2.py") for module in modules]
    return build_message_class(files, f"{files[-1].package}.ExportProfilesServiceRequest")


def decode(message, path: Path, strict=True):
    """With `strict`, the schema must know every field."""
    decoded = message.FromString(path.read_bytes())
    size = decoded.ByteSize()
    decoded.DiscardUnknownFields()
    assert not strict or decoded.ByteSize() == size
    return decoded
