"""Loading and running a model folder."""
