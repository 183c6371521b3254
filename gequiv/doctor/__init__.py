"""`gequiv doctor`: whether gequiv works on this machine, and how fast."""
