"""Settings files, read as their loaders read them. No tag, resolver or target is ever run."""
