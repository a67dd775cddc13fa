"""The rl-games plugin: a vecenv, an agent and a player. Nothing else imports rl-games."""
