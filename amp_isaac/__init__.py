"""Adversarial Motion Priors for simulated characters.

Importing this package does not import torch, because Isaac Gym has to be imported first.
"""

__version__ = "0.1.0"
