const assert = require("node:assert/strict");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { after, test } = require("node:test");
const { findServer, howToInstall } = require("./locate");

const root = fs.mkdtempSync(path.join(os.tmpdir(), "torchlint-"));
after(() => fs.rmSync(root, { recursive: true }));

function installed(environment, name = "torchlint-lsp") {
  const file = path.join(root, environment, "bin", name);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.writeFileSync(file, "", { mode: 0o755 });
  return file;
}

const [selected, local, global] = ["selected", "project/.venv", "global"].map((e) => installed(e));
const variables = { PATH: path.dirname(global) };
const folders = [path.join(root, "project")];

test("the selected environment comes first, then the project's, then the PATH", () => {
  assert.equal(findServer({ selected: path.join(root, "selected"), folders, variables }), selected);
  assert.equal(findServer({ selected: path.join(root, "empty"), folders, variables }), local);
  assert.equal(findServer({ folders: [], variables }), global);
});

test("a path from the settings is the only place", () => {
  assert.equal(findServer({ setting: "../selected/bin/torchlint-lsp", folders, variables }), selected);
  assert.equal(findServer({ setting: "missing/torchlint-lsp", folders, variables }), null);
});

test("the advice names the project's Python", () => {
  const python = installed("project/.venv", "python");
  assert.ok(howToInstall({ folders, variables }).includes(`${python} -m pip install`));
});
