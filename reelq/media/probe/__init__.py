"""Find out what an uploaded file holds, and remux it if it cannot be encoded as it is."""
