"""What can be done to a video, across Redis and storage. The web app, jobs and CLI share it."""
