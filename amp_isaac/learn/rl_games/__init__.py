"""All that imports rl-games.

`ppo_update` is the update of the default learner. The rest is the plugin, with which an rl-games
user adds a motion prior to their own training.
"""
