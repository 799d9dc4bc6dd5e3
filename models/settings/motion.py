"""Settings of the motion features and multiple kernel learning of Özkan et al."""

from worktop.models.rig import Table


class MotionSettings(Table):
    pass


class MklSettings(Table):
    pass
