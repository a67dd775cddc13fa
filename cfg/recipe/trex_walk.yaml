task: imitate
character: trex
motion: trex_walk
max_iterations: 500
