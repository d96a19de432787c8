"""Programs that do a tool's work in a process of its own, one request after another."""
