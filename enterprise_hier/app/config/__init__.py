"""A run described in a TOML file: its format, and the pulsars, signals and model that it names."""
