from amp_isaac.tasks import Task


class Crouch(Task):
    def __init__(self, context, height: float):
        super().__init__(context)
        self.height = height

    def reward(self, state):
        return (-20 * (state.coordinates.root_pos[:, 2] - self.height).square()).exp()
