"""The HTML pages for managing videos and watching the service, and the health probes."""
