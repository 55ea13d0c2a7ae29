"""The requests that reelq makes to other servers.

It fetches sources, sends webhooks, uploads encoded files to a customer's server or bucket, and
calls an external encoding service.
"""
