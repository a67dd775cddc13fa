"""Metrics of a policy, none of which uses the discriminator."""
