"""Prints real line tables with what the interpreter makes of them, for tools/python_lines."""

import argparse
import types
from pathlib import Path


def show(code):
    pairs = [
        f"{offset} {line}"
        for start, end, line in code.co_lines()
        if line is not None and end > start
        for offset in (start, end - 2)
    ]
    print(code.co_firstlineno, code.co_linetable.hex(), *pairs)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            show(constant)


show(compile(Path(argparse.__file__).read_text(), "argparse", "exec"))
show(compile("for a in b:" + "\n" * 70000 + " c = [" + "d, " * 500 + "]", "far", "exec"))
