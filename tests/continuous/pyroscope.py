"""A model of how Grafana Pyroscope, with default limits, validates and stores a push request.

It applies the strictest behaviour of versions 1.14 to 2.2. The limit on a profile's age is not
modelled, because test traces have fixed timestamps.
"""

import gzip
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from formats import schemas

MAX_BURST_SIZE = 2 << 20
MAX_ROW_COUNT = 16000
MAX_SERIES_COUNT = 5000
MAX_STACK_DEPTH = 1000
IDENTIFIER = re.compile(r"[a-zA-Z_][a-zA-Z0-9_]*")


class PushError(Exception):
    """Arguments: the Connect error code, and a message."""


@dataclass
class Row:
    sample_type: str
    labels: dict
    stack: tuple  # function names, leaf first
    value: int


@dataclass
class Profile:
    name: str
    sample_types: list[str]
    row_count: int
    rows: list[Row]


def get_pprof_name(sample_types: list[str]) -> str:
    if "wall" in sample_types:
        return "wall"
    if any(name.startswith(("alloc_", "inuse_")) for name in sample_types):
        return "memory"
    return "process_cpu" if any("cpu" in name for name in sample_types) else sample_types[-1]


def decode_pprof(data: bytes) -> list[Profile]:
    message = schemas.ours("pprof.Profile").FromString(data)
    strings = list(message.string_table)
    functions = {function.id: strings[function.name] for function in message.function}
    locations = {each.id: functions[each.line[0].function_id] for each in message.location}
    sample_types = [strings[each.type] for each in message.sample_type]
    rows = []
    for sample in message.sample:
        labels = {strings[label.key]: strings[label.str] for label in sample.label if label.str}
        stack = tuple(locations[index] for index in sample.location_id)
        values = zip(sample_types, sample.value, strict=True)
        rows += [Row(name, labels, stack, value) for name, value in values if value]
    return [Profile(get_pprof_name(sample_types), sample_types, len(message.sample), rows)]


def convert_otlp_profile(profile, resource_labels: dict, dictionary) -> Profile:
    strings = dictionary.string_table
    sample_type = strings[profile.sample_type.type_strindex]
    name = strings[profile.period_type.type_strindex] if profile.period else ""
    scale = 1
    if (sample_type, name) == ("samples", "cpu"):
        sample_type, name, scale = "cpu", "process_cpu", profile.period
    elif (sample_type, name) == ("off_cpu", ""):
        name = "off_cpu"
    rows = []
    for sample in profile.samples:
        attributes = (dictionary.attribute_table[index] for index in sample.attribute_indices)
        labels = {
            strings[each.key_strindex]: each.value.string_value or str(each.value.int_value)
            for each in attributes
        }
        indices = dictionary.stack_table[sample.stack_index].location_indices
        lines = (dictionary.location_table[index].lines[0] for index in indices)
        functions = (dictionary.function_table[line.function_index] for line in lines)
        stack = tuple(strings[function.name_strindex] for function in functions)
        rows.append(Row(sample_type, resource_labels | labels, stack, sample.values[0] * scale))
    return Profile(name, [sample_type], len(rows), rows)


def decode_otlp(data: bytes) -> list[Profile]:
    message = schemas.official_otlp().FromString(data)
    return [
        convert_otlp_profile(
            profile,
            {each.key: each.value.string_value for each in resource.resource.attributes},
            message.dictionary,
        )
        for resource in message.resource_profiles
        for profile in resource.scope_profiles[0].profiles
    ]


def validate_profile(profile: Profile):
    if profile.row_count > MAX_ROW_COUNT:
        raise PushError("invalid_argument", f"{profile.row_count} rows exceed the samples limit")
    # The server stores a type with ':' but cannot query it, so the model rejects that too.
    label_keys = {key.replace(".", "_") for row in profile.rows for key in row.labels}
    for name in [profile.name, *profile.sample_types, *label_keys]:
        if not IDENTIFIER.fullmatch(name):
            raise PushError("invalid_argument", f"invalid name '{name}'")


class Pyroscope:
    def __init__(self):
        self.is_storage_available = True
        self.series = set()
        self.values = defaultdict(Counter)  # by "name:sample_type", then by stack, leaf first

    def store(self, data: bytes, is_otlp: bool):
        if len(data) > MAX_BURST_SIZE:
            raise PushError("resource_exhausted", "push rate limit exceeded")
        profiles = decode_otlp(data) if is_otlp else decode_pprof(data)
        for profile in profiles:
            validate_profile(profile)
        if not self.is_storage_available:
            raise PushError("unavailable", "at least 1 live replica required")
        series = self.series | {
            (profile.name, frozenset(row.labels.items()))
            for profile in profiles
            for row in profile.rows
        }
        if len(series) > MAX_SERIES_COUNT:
            raise PushError("resource_exhausted", "maximum active series limit exceeded")
        self.series = series
        for profile in profiles:
            for row in profile.rows:
                stack = row.stack[-MAX_STACK_DEPTH:]
                self.values[f"{profile.name}:{row.sample_type}"][stack] += row.value

    def handle_request(self, path: str, body: bytes) -> tuple[int, bytes]:
        """Returns the status and the plain-text body."""
        is_otlp = not path.endswith("/ingest")
        try:
            self.store(gzip.decompress(body), is_otlp)
        except PushError as error:
            code, message = error.args
            if code == "resource_exhausted":
                status = 429
            elif is_otlp:
                status = 400 if code == "invalid_argument" else 500
            else:
                status = 422
            return status, f"{code}: {message}\n".encode()
        return 200, b""

    def get_totals(self) -> dict[str, int]:
        return {profile_type: values.total() for profile_type, values in self.values.items()}

    def get_label_values(self, key: str) -> set[str]:
        return {value for _, labels in self.series for name, value in labels if name == key}
