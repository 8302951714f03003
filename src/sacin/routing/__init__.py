"""Which rows stop where. NumPy only, shared by serving and calibration."""
