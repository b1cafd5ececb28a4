// Real programs for node.py. Arguments: "typescript" and the path of that package, or "http".
// Prints a line when it is warm, and then runs until it is killed.
const childProcess = require("node:child_process");
const http = require("node:http");
const [mode, argument] = process.argv.slice(2);

function runTypeScript() {
  const ts = require(argument);
  const files = [`${argument}/lib/typescript.d.ts`];
  for (let iteration = 0; ; iteration++) {
    ts.getPreEmitDiagnostics(ts.createProgram(files, { lib: ["lib.es2020.d.ts"], types: [] }));
    if (iteration === 1) process.stdout.write("warm\n");
  }
}

function runServer() {
  let requestCount = 0;
  const server = http.createServer((request, response) => {
    const count = Number(new URL(request.url, "http://localhost").searchParams.get("count"));
    const rows = Array.from({ length: count }, (_, id) => ({ id, name: `row ${id}` }));
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify(rows));
    if (++requestCount === 3000) process.stdout.write("warm\n");
  });
  // Under a new parent, the client is not part of the recorded process tree.
  server.listen(0, "127.0.0.1", () => {
    const words = [process.execPath, __filename, "client", `${server.address().port}`];
    childProcess.spawn("setsid", ["--fork", ...words], { stdio: "ignore" });
  });
}

// Pipelines requests on one connection, and exits when the server closes it.
function runClient() {
  const requests = "GET /rows?count=50 HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(50);
  const socket = require("node:net").connect(Number(argument), "127.0.0.1");
  let pendingCount = 0;
  const sendRequests = () => {
    pendingCount = 50;
    socket.write(requests);
  };
  socket.on("connect", sendRequests).on("error", () => process.exit());
  socket.on("data", (chunk) => {
    pendingCount -= chunk.toString("latin1").split("]").length - 1;
    if (!pendingCount) sendRequests();
  });
}

({ typescript: runTypeScript, http: runServer, client: runClient })[mode]();
