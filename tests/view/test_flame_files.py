"""The static flame graph, and checks of the HTML page that need no browser."""

import base64
import re
import zlib
from xml.etree import ElementTree

import pytest
from traces import MS, START, Trace, synthesize

GRAPH_WIDTH = 1176


class SvgGraph:
    def __init__(self, unspool, trace, *options):
        path = trace.write(unspool) if isinstance(trace, Trace) else trace
        unspool("convert", path, "-o", "graph.svg", *options)
        self.size = (unspool.directory / "graph.svg").stat().st_size
        self.root = ElementTree.parse(unspool.directory / "graph.svg").getroot()
        self.texts = [text.text for text in self.root.findall("{*}text")]
        self.boxes = {box[0].text: box.attrib for box in self.root.findall("{*}rect[{*}title]")}


def test_box_width_is_proportional_to_weight(unspool):
    trace = Trace().process(7, "app").frame("a", "work", address=1).frame("b", "work", address=2)
    trace.sample("main", "a", count=25).sample("main", "idle", count=15).loss(10)
    graph = SvgGraph(unspool, trace.sample("main", "b", "read_[k]", count=50))
    assert graph.texts[0] == "100 ms of CPU time in 100 samples"
    rows_and_spans = {
        "app (100 ms, 100%)": (0, 0, 1),
        "[lost] (10.0 ms, 10.0%)": (1, 0, 0.1),
        "main (90.0 ms, 90.0%)": (1, 0.1, 0.9),
        "idle (15.0 ms, 15.0%)": (2, 0.1, 0.15),
        "work (75.0 ms, 75.0%)": (2, 0.25, 0.75),
        "read (50.0 ms, 50.0%)": (3, 0.5, 0.5),
    }
    assert graph.boxes.keys() == rows_and_spans.keys()
    base = graph.boxes["app (100 ms, 100%)"]
    for title, (row, left, width) in rows_and_spans.items():
        box = graph.boxes[title]
        assert int(base["y"]) - int(box["y"]) == 16 * row
        assert float(box["x"]) - float(base["x"]) == pytest.approx(left * GRAPH_WIDTH, abs=0.1)
        assert float(box["width"]) + 1 == pytest.approx(width * GRAPH_WIDTH, abs=0.1)


@pytest.mark.parametrize(
    "measure, heading",
    [
        ("cpu", "10.0 ms of CPU time in 10 samples"),
        ("off-cpu", "30.0 ms of waiting in 1 sample"),
        ("wall", "40.0 ms of thread time in 11 samples"),
    ],
)
def test_measure_selects_samples(unspool, measure, heading):
    trace = Trace().begin(waits=1).process(7, "app").sample("main", count=10)
    trace.sample("main", wait="disk", weight=30 * MS)
    graph = SvgGraph(unspool, trace, "--measure", measure)
    assert graph.texts[0] == heading
    assert ("[disk, off CPU]" in graph.texts) == (measure != "cpu")


def test_other_events_are_counted(unspool):
    trace = Trace().begin(event="page-faults", weight_is_time=0, frequency=0, period=100)
    graph = SvgGraph(unspool, trace.process(7, "app").sample("main", count=20))
    assert graph.texts[0] == "2,000 page-faults in 20 samples"
    assert "main (2,000, 100%)" in graph.boxes


def test_names_are_escaped(unspool):
    name = b'</text><script>a()</script>]]>&"\n\x01\xff\xef\xbf\xbf'
    escaped = '</text><script>a()</script>]]>&"\\x0a\\x01\\xff\\xef\\xbf\\xbf'
    graph = SvgGraph(unspool, Trace().process(7, name).sample(name, "é" * 500))
    assert graph.texts[1:4] == [escaped, escaped, "é" * 166 + "…"]
    assert graph.root.findall(".//{*}script") == []


def test_empty_recording_produces_valid_svg(unspool):
    graph = SvgGraph(unspool, Trace().begin())
    assert graph.texts[0].endswith(" in 0 samples")
    assert not graph.boxes


@pytest.mark.slow
def test_size_and_height_are_bounded(unspool):
    assert SvgGraph(unspool, synthesize(unspool, 50_000, 20_000)).size < 150_000
    deep = SvgGraph(unspool, Trace().process(7, "app").sample(*["again"] * 5000))
    assert deep.texts.count("again") == 127
    assert "stacks go on above the top row" in deep.texts[-1]


def read_page_data(unspool, *arguments) -> bytes:
    page = unspool("convert", *arguments, "--format", "html", "-o", "-").stdout
    return zlib.decompress(base64.b64decode(re.search(r'octet-stream">([^<]*)<', page)[1]))


@pytest.mark.slow
def test_page_size_does_not_grow_with_duration(unspool):
    def get_page_size(samples: int) -> int:
        trace = Trace().process(7, "app").sample("main", count=samples)
        return len(read_page_data(unspool, trace.write(unspool)))

    assert get_page_size(1_000_000) < 1.5 * get_page_size(250_000)


def test_page_excludes_filtered_processes(unspool):
    trace = Trace().process(7, "app").sample("selected")
    trace.process(8, "neighbour", cmdline=["neighbour", "secret"]).sample("private")
    data = read_page_data(unspool, trace.write(unspool), "--pid", "7")
    assert b"selected" in data
    assert not re.search(b"neighbour|secret|private", data)


def test_extreme_timestamps_produce_bounded_page(unspool):
    trace = Trace().begin(waits=1).process(7, "app").sample("early", time=1)
    trace.sample("endless", wait="sleep", time=START, weight=2**62)
    data = read_page_data(unspool, trace.sample("late", time=2**63 - 1).write(unspool))
    assert b"early" in data and b"endless" in data and b"late" in data
    assert len(data) < 10 * 4096  # bins


def test_narrow_box_shows_innermost_name(unspool):
    name = "void shapes::Mesh<float, 3ul>::refine(std::vector<int> const&)"
    trace = Trace().process(7, "app").sample("a", name, count=85).sample("b", name, count=10)
    graph = SvgGraph(unspool, trace.sample("c", f"{name} [clone .cold]", count=5))
    assert [text for text in graph.texts if "refine" in text] == [name, "Mesh::refine", "refine"]
    assert f"{name} (5.00 ms, 5.0%)" in graph.boxes


@pytest.mark.slow
def test_many_long_waits_increase_bin_width(plain_unspool):
    trace = Trace().begin(waits=1).process(7, "app")
    for i in range(60_000):
        trace.sample(f"a{i % 250}", f"b{i // 250}", wait="sleep", time=START, weight=512 * MS)
    # 64 bins would take 3.8 million cells of at least four bytes.
    assert len(read_page_data(plain_unspool, trace.write(plain_unspool))) < 15_000_000
