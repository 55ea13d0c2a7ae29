"""The pages for owners and operators."""
