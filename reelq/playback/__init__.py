"""What viewers get: manifests, segments, tracks and downloads."""
