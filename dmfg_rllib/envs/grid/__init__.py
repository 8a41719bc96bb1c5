"""The four grid games of the paper, on the MAgent2 engine."""
