"""What the notebooks stand on, and the pipeline that runs them."""

from augkit._run.evolution import (
    breeder_of,
    fitness_of,
    patchmix_training,
    train_f_t,
    unsearched_guide,
)
from augkit._run.lanes import run_all
from augkit._run.policy_search import controller_of, reward_of, scorer, space_of
from augkit._run.preparing import prepare
from augkit._run.wording import recall_text
from augkit._util.tables import Table
from augkit.course.lesson import Lesson
from augkit.course.teaching import check, source

__all__ = [
    "Lesson",
    "Table",
    "breeder_of",
    "check",
    "controller_of",
    "fitness_of",
    "patchmix_training",
    "prepare",
    "recall_text",
    "reward_of",
    "run_all",
    "scorer",
    "source",
    "space_of",
    "train_f_t",
    "unsearched_guide",
]
