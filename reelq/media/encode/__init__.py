"""The ffmpeg commands that make pictures, sound and files from a plan."""
