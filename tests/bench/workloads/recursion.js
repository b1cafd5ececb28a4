// Like recursion.c.
const fs = require("node:fs");

function descend(depth) {
  let sum = depth ? descend(depth - 1) : 0;
  for (let i = 0; i < (depth ? 1 : 30000); i++) sum = (sum + i * i) % 1009;
  return sum;
}

function getCpuMicroseconds() {
  const usage = process.threadCpuUsage();
  return usage.user + usage.system;
}

const maxDepth = Number(process.argv[2]);
while (fs.readSync(0, Buffer.alloc(1))) {
  let iterationCount = 0;
  for (const end = getCpuMicroseconds() + 500000; getCpuMicroseconds() < end; iterationCount++)
    descend(maxDepth);
  fs.writeSync(1, `${iterationCount}\n`);
}
