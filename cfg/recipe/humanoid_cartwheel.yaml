task: imitate
character: humanoid
motion: deepmimic/cartwheel
