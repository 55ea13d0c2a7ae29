"""What every request passes through: the gevent worker, access, limits, headers and errors."""
