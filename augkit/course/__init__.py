"""What the notebooks stand on, and the pipeline that runs them."""

from augkit.course.lesson import Lesson
from augkit.course.teaching import check, source

__all__ = ["Lesson", "check", "source"]
