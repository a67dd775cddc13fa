name: isaac_gym
