"""The rq-dashboard package, served at /rq/. `templates/rq_dashboard/` overrides its pages."""
