"""One run, from a job to a published version."""

from tfleet.pipeline.training import train

__all__ = ["train"]
