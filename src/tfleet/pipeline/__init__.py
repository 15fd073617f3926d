"""One run, from a job to a published version."""

from tfleet.pipeline.sequence import train

__all__ = ["train"]
