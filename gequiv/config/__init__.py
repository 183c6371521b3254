"""From TOML and `--set` to validated settings."""
