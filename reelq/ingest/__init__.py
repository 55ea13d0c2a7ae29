"""Accept a source by form, URL, tus or ticket, as a new video or as a replacement."""
