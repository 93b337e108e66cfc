"""One training loop, the batches that feed it, and the ways to run many trainings at once."""

from augkit.training.batches import Batches, Mix
from augkit.training.evaluation import accuracy, class_weights, predict
from augkit.training.jobs import Job, finish, side_by_side
from augkit.training.loop import Recipe, image_loss, training
from augkit.training.trainer import Trainer

__all__ = [
    "Batches",
    "Job",
    "Mix",
    "Recipe",
    "Trainer",
    "accuracy",
    "class_weights",
    "finish",
    "image_loss",
    "predict",
    "side_by_side",
    "training",
]
