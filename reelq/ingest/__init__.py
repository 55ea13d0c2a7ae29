"""Accept a video file, as a new video or to replace an existing video's source.

It may arrive by form upload, URL or resumable (tus) upload, or from a browser that holds a
single-use upload token (a ticket).
"""
