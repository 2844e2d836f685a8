// Where the server is. Free of the editor's API, so that plain Node can test it.
const path = require("node:path");
const which = require("which");

const SERVER = "torchlint-lsp";
const SCRIPTS = process.platform === "win32" ? "Scripts" : "bin";

/** The project's environments, the one that the editor has selected first. */
function environments({ selected, folders, variables }) {
  const local = folders.flatMap((each) => [path.join(each, ".venv"), path.join(each, "venv")]);
  return [selected, ...local, variables.VIRTUAL_ENV, variables.CONDA_PREFIX].filter(Boolean);
}

function programIn(environment, name) {
  return which.sync(path.join(environment, SCRIPTS, name), { nothrow: true });
}

/** A path from the settings is never passed over for another server. */
function findServer(places) {
  const { setting, folders, variables } = places;
  if (setting) {
    const named = setting.includes(path.sep) ? path.resolve(folders[0] ?? "", setting) : setting;
    return which.sync(named, { nothrow: true, path: variables.PATH });
  }
  const own = environments(places).map((each) => programIn(each, SERVER));
  return own.find(Boolean) ?? which.sync(SERVER, { nothrow: true, path: variables.PATH });
}

function howToInstall(places) {
  const python = environments(places).map((each) => programIn(each, "python"));
  return `In a clone of torchlint, run: ${python.find(Boolean) ?? "python"} -m pip install ".[lsp]"`;
}

module.exports = { SERVER, findServer, howToInstall };
