"""Training from the page: each job's files, and the editor's side of the process in cli/train_job.py."""
