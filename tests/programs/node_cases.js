// Workloads with known call chains. Arguments: a key of `workloads`, milliseconds of CPU time, and
// the path of node_addon.c's library. The thread is named "measured" after a warm-up.
const fs = require("node:fs");
const vm = require("node:vm");
const [workloadName, budgetMs, addonPath] = process.argv.slice(2);

function inlinedLeaf(seed) {
  let value = seed;
  for (let i = 0; i < 50; i++) value = (value * 31 + i) % 1000003; // line: leaf
  return value;
}

function inlinedMiddle(seed) {
  return inlinedLeaf(seed) + 1; // line: middle
}

function computeSum() {
  let sum = 0;
  for (let i = 0; i < 1000; i++) sum += inlinedMiddle(i);
  return sum;
}

// (import "js" "callback" (func)), and an exported function that counts down and then calls it.
const WASM_MODULE =
  "0061736d0100000001080260000060017f00020f01026a730863616c6c6261636b000003020101070701" +
  "0372756e00010a120110000340200041016b22000d000b10000b";
const wasm = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(WASM_MODULE, "hex")), {
  js: { callback: computeSum },
});

// Each family has its own script, is optimized, is deoptimized by a new type, and becomes garbage.
let familyCount = 0;
function runFamily() {
  const id = familyCount++;
  const source = `(function root_${id}(seed) {
    const leaf_${id} = (x) => { let y = x; for (let i = 0; i < 9; i++) y = (y * 7 + i) % 9973; return y; };
    const middle_${id} = (x) => leaf_${id}(x) + 1;
    let sum = 0;
    for (let i = 0; i < 2000; i++) sum += middle_${id}(seed + i);
    return sum;
  })`;
  const root = vm.runInThisContext(source, { filename: `family_${id}.js` });
  for (let i = 0; i < 100; i++) root(i < 70 ? i : i + 0.5);
  if (id % 8 === 0) globalThis.gc();
}

function größe𝒳() {
  return [0].map(() => computeSum())[0];
}

const namespace = {};
namespace.inferred = () => größe𝒳();

const retained = [];
const waitCell = new Int32Array(new SharedArrayBuffer(4));
const subject = `${"ab".repeat(2000)}!`;

// Each call creates closures, which are garbage by the time user space could read them.
function callWithClosure(work) {
  const youngClosure = () => {
    for (let i = 0; i < 20000; i++) retained[i] = { i };
    return work();
  };
  return youngClosure();
}

const workloads = {
  compute: computeSum,
  names: () => namespace.inferred(),
  closures: () => callWithClosure(() => 0),
  regexp: () => /^(a|b)*c/.test(subject),
  wasm: () => wasm.exports.run(300000),
  addon: () => callWithClosure(() => require(addonPath)(() => callWithClosure(computeSum))),
  wait: () => callWithClosure(() => Atomics.wait(waitCell, 0, 0, 3)),
  families: runFamily,
};

function getCpuMicroseconds() {
  const usage = process.cpuUsage();
  return usage.user + usage.system;
}

function runWorkload(milliseconds) {
  const end = getCpuMicroseconds() + milliseconds * 1000;
  while (getCpuMicroseconds() < end) workloads[workloadName]();
}

// The measured part and the exit each start after a byte or the end of stdin.
function waitForInput() {
  fs.readSync(0, Buffer.alloc(1));
}

runWorkload(200);
fs.writeSync(1, `${process.pid}\n`);
waitForInput();
process.title = "measured";
runWorkload(Number(budgetMs));
process.title = "done";
fs.writeSync(1, "done\n");
waitForInput();
