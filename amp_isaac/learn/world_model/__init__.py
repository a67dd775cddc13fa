"""The parts of `learner=world_model`, which trains the actor through a learned simulator."""
