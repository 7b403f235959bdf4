"""Goals, costs and planning in imagination."""
