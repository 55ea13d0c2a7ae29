"""Send encoding steps to workers through RQ, and track which are waiting and running."""
