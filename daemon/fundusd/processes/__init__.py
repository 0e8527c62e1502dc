"""Starting, waking and timing child processes, and reporting to systemd."""
