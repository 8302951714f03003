"""The pipeline: one function a stage, from paths and settings to files."""
