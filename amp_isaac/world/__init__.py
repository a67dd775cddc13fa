"""What is simulated: the character and its surroundings."""
