"""Take a source in: by a form, a URL, tus or a ticket, as a new video or a replacement."""
