// Lists and calls the tools of desk.py with an official client, and prints what it saw.
// node client.js '{"major": 2, "mode": "auto", "url": ..., "token": ...}', or "command" and "args".
const { major, mode, url, token, command, args } = JSON.parse(process.argv[2]);

const paths =
  major === 1
    ? ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/stdio.js"]
    : ["client", "client/stdio"];
const { Client, StreamableHTTPClientTransport, StdioClientTransport } = Object.assign(
  {},
  ...(await Promise.all(paths.map((path) => import(`@modelcontextprotocol/${path}`)))),
);

const requestInit = { headers: { authorization: `Bearer ${token}` } };
const client = new Client({ name: "test", version: "0" }, { versionNegotiation: { mode } });
await client.connect(
  url
    ? new StreamableHTTPClientTransport(new URL(url), { requestInit })
    : new StdioClientTransport({ command, args }),
);

const progress = [];
const options = { onprogress: (report) => progress.push(report.message) };
const call = (name, args) =>
  client.callTool({ name, arguments: args }, ...(major === 1 ? [undefined, options] : [options]));

const seen = {
  tools: (await client.listTools()).tools.map((tool) => tool.name),
  order: (await call("get_order", { id: "A1" })).structuredContent,
  cut: "handle" in (await call("get_order", { id: "A2", lines: 9000 })).structuredContent,
  failed: (await call("get_order", { id: "lost" })).isError,
  parts: (await call("refund", { id: "A1" })).content.map((part) => part.type),
  progress: progress[0],
  modern: client.getNegotiatedProtocolVersion?.() === "2026-07-28",
};
await client.close();
console.log(JSON.stringify(seen));
