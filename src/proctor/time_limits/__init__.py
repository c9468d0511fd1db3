"""Time limits: which one holds for a test, what a process gets of it, and the clock that keeps it.

`precedence` settles each test's `Limit`, `deadlines` makes those of a process and keeps them, and
`budgets` adds up the time of a split entry over many processes.
"""
