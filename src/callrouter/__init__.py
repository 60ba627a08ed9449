"""A call router that learns from callers' choices.

The four packages live at the top of the repository. The links beside this file give them the
names under which they are installed, for editable installs and for the checkers. `kneser_ney` is
the one module that the libraries share.
"""
