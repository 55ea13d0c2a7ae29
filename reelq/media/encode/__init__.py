"""The ffmpeg commands that make video, audio, images and downloads from a plan."""
