name: dribble
