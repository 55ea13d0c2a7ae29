"""Pure decisions about a video's life: its outputs, the order of their steps, and retries."""
