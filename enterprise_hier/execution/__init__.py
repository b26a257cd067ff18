"""Where work runs: tasks, executors, checkpoints and progress."""
