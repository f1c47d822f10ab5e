"""Drift checks: recent nights against the reference, allowing for how this project's nights vary."""
