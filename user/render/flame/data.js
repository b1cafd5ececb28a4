// Decodes the data that page_data.c encodes.

/**
 * @typedef {object} Measure
 * @property {string} name
 * @property {string} description
 * @property {string} subject follows a total, as in "of CPU time"
 * @property {number} types a bit for each sample type
 * @property {string} unit one of UNITS
 * @property {number} resolutionType -1 if no type gives the resolution
 *
 * @typedef {object} Func A function as `report` lists it, or a process, or a kind of wait.
 * @property {string} name
 * @property {string} templateName without parameters
 * @property {string} shortName also without template arguments
 * @property {string} plainName also without closure and module suffixes
 * @property {string} kind one of KINDS
 * @property {string} qualifier distinguishes functions of one name
 * @property {string} module
 *
 * @typedef {object} SourceLocation
 * @property {number} func an index in `functions`
 * @property {boolean} inlined
 * @property {string} modulePath
 * @property {string} file
 * @property {number} line
 *
 * @typedef {{name: string, tid: number, pid: number, process: string, command: string}} Thread
 *
 * @typedef {object} Slice An individual wait or a timed call.
 * @property {number} thread
 * @property {number} path -1 for a call
 * @property {string} name of a call
 * @property {number} startMs
 * @property {number} durationMs
 * @property {string} wakerKind empty for a call
 * @property {number} wakerThread -1 unless a recorded thread ended the wait
 * @property {number} wakerPath likewise
 *
 * @typedef {Awaited<ReturnType<typeof loadData>>} Data
 */

const KINDS = ["native", "kernel", "interpreted", "jit", "marker", "process", "wait"];
const UNITS = ["nanoseconds", "count", "bytes"];
export const NS_PER_MS = 1e6;

class Reader {
  offset = 0;
  /** @type {string[]} */
  strings = [];
  decoder = new TextDecoder("utf-8", { ignoreBOM: true });

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
  }

  readNumber() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.offset++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }

  readSigned() {
    const value = this.readNumber();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }

  readText() {
    const size = this.readNumber();
    this.offset += size;
    return this.decoder.decode(this.bytes.subarray(this.offset - size, this.offset));
  }

  readString() {
    return this.strings[(this.readNumber() || this.strings.push(this.readText())) - 1];
  }

  /**
   * @template T
   * @param {() => T} readItem
   */
  readList(readItem) {
    return Array.from({ length: this.readNumber() }, readItem);
  }
}

/** @param {Reader} reader */
function readHeader(reader) {
  return {
    isDifference: reader.readNumber() === 1,
    initialTypes: reader.readNumber(),
    period: reader.readNumber(),
    start: new Date(reader.readNumber()),
    recordedNs: reader.readNumber(),
    recordedBeforeNs: reader.readNumber(),
    binMs: reader.readNumber(),
    leadMs: reader.readNumber(),
    lengthMs: reader.readNumber(),
    hostName: reader.readText(),
    inputNames: reader.readList(() => reader.readText()),
    waitKinds: reader.readList(() => reader.readText()),
    /** @type {Measure[]} */
    measures: reader.readList(() => ({
      name: reader.readText(),
      description: reader.readText(),
      subject: reader.readText(),
      types: reader.readNumber(),
      unit: UNITS[reader.readNumber()],
      resolutionType: reader.readSigned(),
    })),
  };
}

/** @param {Reader} reader */
function readNames(reader) {
  return {
    /** @type {Func[]} */
    functions: reader.readList(() => ({
      name: reader.readString(),
      templateName: reader.readString(),
      shortName: reader.readString(),
      plainName: reader.readString(),
      kind: KINDS[reader.readNumber()],
      qualifier: reader.readString(),
      module: reader.readString(),
    })),
    /** @type {SourceLocation[]} */
    locations: reader.readList(() => ({
      func: reader.readNumber(),
      inlined: reader.readNumber() === 1,
      modulePath: reader.readString(),
      file: reader.readString(),
      line: reader.readNumber(),
    })),
  };
}

/**
 * A symbol is what one box of the flame graph shows: a function, either inlined or not. A rebuild
 * may inline a function, so a comparison of recordings ignores that. Symbols are sorted by name.
 *
 * @param {SourceLocation[]} locations
 * @param {boolean} isDifference
 */
function groupSymbols(locations, isDifference) {
  /** @type {{func: number, inlined: boolean}[]} */
  const symbols = [];
  /** @type {Map<number, number>} */
  const indexes = new Map();
  const symbolOfLocation = Uint32Array.from(locations, (location) => {
    const inlined = location.inlined && !isDifference;
    const key = 2 * location.func + Number(inlined);
    const index = indexes.get(key) ?? symbols.push({ func: location.func, inlined }) - 1;
    indexes.set(key, index);
    return index;
  });
  const functionOfLocation = Uint32Array.from(locations, ({ func }) => func);
  return { symbols, symbolOfLocation, functionOfLocation };
}

/**
 * Path p is steps[starts[p]] to steps[starts[p + 1] - 1]: locations, root first. `inFrameSet` maps
 * it to the path with only the frames that each value of --frames keeps.
 *
 * @param {Reader} reader
 */
function readPaths(reader) {
  const count = reader.readNumber();
  const starts = new Uint32Array(count + 1);
  for (let path = 0; path < count; path++) starts[path + 1] = starts[path] + reader.readNumber();
  const steps = new Uint32Array(starts[count]);
  for (let path = 0; path < count; path++) {
    const shared = reader.readNumber();
    if (shared) steps.copyWithin(starts[path], starts[path - 1], starts[path - 1] + shared);
    for (let offset = starts[path] + shared; offset < starts[path + 1]; offset++)
      steps[offset] = reader.readNumber();
  }
  const all = new Uint32Array(count).map((_, path) => path);
  const readMapping = () => all.map((path) => path + reader.readSigned());
  return {
    count,
    starts,
    steps,
    selfFunction: all.map(() => reader.readNumber()),
    waitKind: all.map(() => reader.readNumber()),
    /** @type {Record<string, Uint32Array>} */
    inFrameSet: { all, user: readMapping(), language: readMapping() },
  };
}

/**
 * A cell holds the samples of one path, thread, type and time bin.
 *
 * @param {Reader} reader
 * @param {number} period
 * @param {number} pathCount
 */
function readCells(reader, period, pathCount) {
  const counts = new Uint32Array(pathCount).map(() => reader.readNumber());
  const length = counts.reduce((sum, count) => sum + count, 0);
  const path = new Uint32Array(length);
  const thread = new Uint32Array(length);
  const type = new Uint8Array(length);
  const bin = new Uint16Array(length);
  const count = new Float64Array(length);
  const weight = new Float64Array(length);
  const typeCount = reader.readNumber();
  for (let id = 0, offset = 0; id < pathCount; offset += counts[id++])
    path.fill(id, offset, offset + counts[id]);
  for (let i = 0; i < length; i++) {
    const threadAndType = reader.readNumber();
    thread[i] = threadAndType / typeCount;
    type[i] = threadAndType % typeCount;
  }
  for (let i = 0; i < length; i++) bin[i] = (i && bin[i - 1]) + reader.readSigned();
  for (let i = 0; i < length; i++) count[i] = reader.readNumber();
  for (let i = 0; i < length; i++) weight[i] = count[i] * period + reader.readSigned();
  return { length, path, type, thread, bin, count, weight };
}

/** @param {Reader} reader */
function readSlices(reader) {
  return {
    omittedSliceCount: reader.readNumber(),
    /** @type {Slice[]} */
    slices: reader.readList(() => ({
      thread: reader.readNumber(),
      path: reader.readSigned(),
      name: reader.readString(),
      startMs: reader.readSigned() / NS_PER_MS,
      durationMs: reader.readNumber() / NS_PER_MS,
      wakerKind: reader.readString(),
      wakerThread: reader.readSigned(),
      wakerPath: reader.readSigned(),
    })),
  };
}

/** @param {string} base64 */
async function inflate(base64) {
  const text = atob(base64);
  const compressed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) compressed[i] = text.charCodeAt(i);
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {string} base64 */
export async function loadData(base64) {
  const reader = new Reader(await inflate(base64));
  const header = readHeader(reader);
  const names = readNames(reader);
  const paths = readPaths(reader);
  return {
    ...header,
    ...names,
    ...groupSymbols(names.locations, header.isDifference),
    binCount: Math.ceil((header.leadMs + header.lengthMs) / header.binMs),
    paths,
    /** @type {Thread[]} */
    threads: reader.readList(() => ({
      name: reader.readString() || "[unknown]",
      tid: reader.readNumber(),
      pid: reader.readNumber(),
      process: reader.readString(),
      command: reader.readString(),
    })),
    cells: readCells(reader, header.period, paths.count),
    ...readSlices(reader),
    sources: reader.readList(() => ({
      file: reader.readString(),
      isNewer: reader.readNumber() === 1,
      lines: reader.readList(() => reader.readText()),
    })),
  };
}
