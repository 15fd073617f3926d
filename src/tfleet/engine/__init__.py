"""The training loop, the same for one worker or many."""
