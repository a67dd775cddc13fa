"""Learning: the actor and the critic, rollouts, and the learners that train on them."""
