"""Hand steps to workers through RQ, and keep count of who is doing what."""
