"""What a training loop does: its gradients, modes, schedules and records."""
