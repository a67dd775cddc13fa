"""Every setting with its default, and how layers of settings are merged.

Nothing here imports torch, so a mistyped setting is refused at once.
"""
