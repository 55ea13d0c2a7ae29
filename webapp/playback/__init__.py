"""The routes that viewers use: playlists, segments, files and the embedded player."""
