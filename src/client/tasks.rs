//! What agents serve: commands, files, signals, restarts and usage.
