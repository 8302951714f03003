"""The pipelines for Kubeflow. See `python -m pipelines --help`."""
