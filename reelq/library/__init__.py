"""Show a video to its owner, and change it."""
