"""Training: one trainer, the recipes that run on it, and the callbacks through which it reports.

A `Recipe` names an objective, its hyperparameters and its presets. An `Objective` owns its networks and optimisers and
takes one `train_step`, which accumulates gradients and averages them over ranks. That is one exchange for each update,
without `DistributedDataParallel`, because some networks idle on alternate steps.

The stages' runner skips, starts or resumes the generator, the transformer and the encoder alike. `Trainer` owns the
budget, rollbacks and stopping. It reports only through events, to which the log, the health checks, the report and the
terminal listen.

Rank 0 alone decides and writes (`run_on_rank0`). Every random number of a step is seeded by the run's seed, the step,
the rank and the rollbacks so far, which makes resuming exact. Each option is one field in `options.py`, from which the
Python keywords, the command line and the stored settings derive.
"""
