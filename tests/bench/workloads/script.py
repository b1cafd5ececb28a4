"""A few seconds of ordinary work for CPython."""

import ast
import difflib
import inspect
import json
import re
import sys
import time
import zlib

SOURCE = inspect.getsource(difflib)


def one_round() -> int:
    dumped = ast.dump(ast.parse(SOURCE))
    words = sorted(set(re.findall(r"\w+", dumped)), key=str.lower)
    counts = json.loads(json.dumps({word: SOURCE.count(word) for word in words[:400]}))
    lines = SOURCE.splitlines()
    changes = list(difflib.unified_diff(lines, lines[::2]))
    return len(zlib.compress(dumped.encode())) + len(counts) + len(changes)


seconds = float(sys.argv[1])
while time.process_time() < seconds:
    one_round()
