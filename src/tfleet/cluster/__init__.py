"""Training and rollouts on Kubernetes.

The user's machine only uploads files and starts Jobs. A driver pod runs the same pipeline as a local run,
with an Indexed Job for its workers, rollouts run in the admin pod, and a toolbox pod does whatever else
touches the store.
"""
