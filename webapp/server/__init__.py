"""Code that every request passes through.

That is the gevent worker, authentication, limits on clients, security headers and error replies.
"""
