from tests.command import torchlint  # noqa: F401
