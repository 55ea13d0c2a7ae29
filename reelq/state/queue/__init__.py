"""Hand steps to workers through RQ, and track admission, leases and queue statistics."""
