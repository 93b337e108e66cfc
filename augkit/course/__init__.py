"""What the notebooks stand on, and the pipeline that runs them."""

from augkit._data.drawn import drawn_signs
from augkit._run.evolution import breeder_of, fitness_of, train_f_t, unsearched_guide
from augkit._run.lanes import run_all
from augkit._run.policy_search import controller_of, space_of
from augkit._util.tables import Table
from augkit.course.contest import Contest, answer_text
from augkit.course.diagrams import diagram
from augkit.course.lesson import Lesson
from augkit.course.teaching import exercise, source

__all__ = [
    "Contest",
    "Lesson",
    "Table",
    "answer_text",
    "breeder_of",
    "controller_of",
    "diagram",
    "drawn_signs",
    "exercise",
    "fitness_of",
    "run_all",
    "source",
    "space_of",
    "train_f_t",
    "unsearched_guide",
]
