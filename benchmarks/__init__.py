"""Each benchmark runs MemQL and a peer back to back. See docs/performance.md."""
