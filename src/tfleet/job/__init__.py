"""The job file."""

from tfleet.job.data import DataSpec
from tfleet.job.load import load_job, parse_settings
from tfleet.job.spec import Job, TrainSpec

__all__ = ["DataSpec", "Job", "TrainSpec", "load_job", "parse_settings"]
