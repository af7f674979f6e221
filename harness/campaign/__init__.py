"""A fuzzing campaign as a pytest session. xdist starts, feeds and replaces its workers, here or on other hosts."""
