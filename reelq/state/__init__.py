"""Everything in Redis. A video's hash is what processes agree on; RQ only carries its steps."""
