"""Sim-to-sim: drives an export on a robot's original model, as the robot's controller would."""
