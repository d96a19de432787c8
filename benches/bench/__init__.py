"""The benchmark: Growler and its peers, in turn, on the same work."""
