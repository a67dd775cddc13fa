task: imitate
character: humanoid
motion: walk
