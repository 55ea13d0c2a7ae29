"""List videos, and find them by name or by what is said in them."""
