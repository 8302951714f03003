"""Metrics, plots, the report and MLflow."""
