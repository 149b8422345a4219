// Eclipse Tahu's Sparkplug B codec as a filter: a line of hex gives a line of JSON, and vice versa.
const codec = require("sparkplug-payload").get("spBv1.0");
const convertLongToNumber = (_, value) => (value && value.toNumber ? value.toNumber() : value);

require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const result = line.startsWith("{")
    ? Buffer.from(codec.encodePayload(JSON.parse(line))).toString("hex")
    : codec.decodePayload(Buffer.from(line, "hex"));
  console.log(JSON.stringify(result, convertLongToNumber));
});
