// Prints what Arrow JS makes of each file that is named: its number of rows, or "error".
// It reads each both from memory and as a stream, which take different paths.
const { createReadStream, readFileSync } = require("node:fs");
const { tableFromIPC } = require("apache-arrow");

async function rows(open) {
  try {
    return (await tableFromIPC(open())).numRows;
  } catch {
    return "error";
  }
}

async function main() {
  for (const file of process.argv.slice(2)) {
    console.log(await rows(() => readFileSync(file)), await rows(() => createReadStream(file)));
  }
}

main();
