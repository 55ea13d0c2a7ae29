"""rq-dashboard at /rq/. `templates/rq_dashboard/` changes its pages."""
