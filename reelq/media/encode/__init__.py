"""Build and run the ffmpeg commands that make video, audio, images and downloadable files."""
