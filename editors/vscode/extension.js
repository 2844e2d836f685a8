// Start torchlint's language server. All the features are the server's.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { SERVER, findServer, howToInstall } = require("./locate");

let client;
let restarting = Promise.resolve();

/** Those of Microsoft's Python extension, if it is installed. */
async function pythonEnvironments() {
  const api = await vscode.extensions.getExtension("ms-python.python")?.activate();
  return api?.environments;
}

async function selectedEnvironment() {
  const known = await pythonEnvironments();
  const selected = await known?.resolveEnvironment(known.getActiveEnvironmentPath());
  return selected?.executable.sysPrefix;
}

async function start(output) {
  const places = {
    setting: vscode.workspace.getConfiguration("torchlint").get("path"),
    selected: await selectedEnvironment(),
    folders: (vscode.workspace.workspaceFolders ?? []).map((each) => each.uri.fsPath),
    variables: process.env,
  };
  const command = findServer(places);
  if (!command) {
    const where = places.setting ? `at ${places.setting}` : "in this project's environment";
    return complain(`${SERVER} was not found ${where}.`, places);
  }
  // The server follows the packages of the environment that this variable names.
  const env = { ...process.env, ...(places.selected && { VIRTUAL_ENV: places.selected }) };
  const schemes = ["file", "untitled", "vscode-notebook-cell"];
  client = new LanguageClient(
    "torchlint",
    { command, options: { env } },
    {
      documentSelector: schemes.map((scheme) => ({ scheme, language: "python" })),
      outputChannel: output,
    },
  );
  await client.start().catch(() => complain(`${command} did not start.`, places));
}

function complain(problem, places) {
  const message = `Nothing is being checked: ${problem} ${howToInstall(places)}`;
  vscode.window.showErrorMessage(message, "Try again").then((choice) => {
    if (choice) vscode.commands.executeCommand("torchlint.restart");
  });
}

async function deactivate() {
  const old = client;
  client = undefined;
  if (old?.isRunning()) await old.stop();
}

async function activate(context) {
  const output = vscode.window.createOutputChannel("torchlint");
  const restart = () => {
    restarting = restarting
      .then(deactivate)
      .then(() => start(output))
      .catch((error) => vscode.window.showErrorMessage(`torchlint did not start: ${error}`));
    return restarting;
  };
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("torchlint.restart", restart),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("torchlint")) restart();
    }),
  );
  const known = await pythonEnvironments();
  if (known) context.subscriptions.push(known.onDidChangeActiveEnvironmentPath(restart));
  await restart();
}

module.exports = { activate, deactivate };
