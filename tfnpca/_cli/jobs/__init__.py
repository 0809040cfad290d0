"""What each command does. `main` imports a job only when its command is run."""
