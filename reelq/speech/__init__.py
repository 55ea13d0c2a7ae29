"""Speech to text. Only the program in `__main__.py` imports the libraries of the extra."""
