// outer -> Array.prototype.forEach -> middle -> inner, which computes or calls into C++.
// Arguments: milliseconds of CPU to use, and "compute", "native", "calls" or "garbage".
const [budget, work] = [Number(process.argv[2]), process.argv[3]];
const text = JSON.stringify(Array.from({ length: 3000 }, (_, i) => ({ i })));
let kept = [];

function tiny(x) {
  return x + 1;
}

function inner() {
  let sum = 0;
  if (work === "native") return JSON.parse(text).length;
  for (let i = 0; i < 100000; i++) {
    if (work === "calls") sum = tiny(sum);
    else if (work === "garbage") kept[i % 50000] = { i };
    else sum = (sum + i * i) % 1009;
  }
  return sum;
}

function middle() {
  return inner() + 1;
}

function outer() {
  const start = process.cpuUsage().user;
  process.title = "measured";
  while (process.cpuUsage().user - start < budget * 1000) [1, 2, 3, 4].forEach(middle);
  process.title = "done";
}

outer();
