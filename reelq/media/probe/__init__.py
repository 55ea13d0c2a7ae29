"""Find out what an upload holds, and mend it where steps could not read it as it is."""
