"""Pure code that reads and writes what players get: fragmented MP4, HLS, DASH and captions."""
