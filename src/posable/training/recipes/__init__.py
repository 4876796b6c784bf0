"""Ways of training, one folder each. `spec` says what a recipe declares.

To add one, give it a folder with a `GeneratorObjective` in `objective.py` and its presets in `spec.py`, and register it
in `registry.py`. It then has budgets, resuming, ranks, validation and `--from`. Take all random numbers from
`step.random`, or resuming will not be exact. A hyperparameter that is added later needs a migration in
`training/migrations.py`.
"""
