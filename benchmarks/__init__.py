"""Measures speed, memory and quality: `python -m benchmarks [NAME...] [OPTION...]`, from the checkout's root.

A benchmark is a module in this package that has a list `OPTIONS` and a function `run(options)`, which returns Markdown.
Its name is its path, such as `posing.drag`, and the first line of its docstring describes it in the list.
"""
