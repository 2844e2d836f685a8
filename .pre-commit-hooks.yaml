# torchlint runs its own workers, and shares one cache among them: hence `require_serial`.
# Without `verbose`, pre-commit hides the warning about a skipped file when the hook passes.
- id: torchlint
  name: torchlint
  description: Find bugs in PyTorch code.
  entry: torchlint --force-exclude
  language: python
  types_or: [python, jupyter, yaml, json, toml]
  require_serial: true
  verbose: true
  minimum_pre_commit_version: "2.9.2"

- id: torchlint-fix
  name: torchlint --fix
  description: Make the safe fixes in PyTorch code, and report what is left.
  entry: torchlint --force-exclude --fix
  language: python
  types_or: [python, jupyter, yaml, json, toml]
  require_serial: true
  verbose: true
  minimum_pre_commit_version: "2.9.2"
