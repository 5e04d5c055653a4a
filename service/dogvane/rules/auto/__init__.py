"""The default rule: 24 linear models ("members") that learn side by side, and a blend of them.

Start with `steps`, which follows one row through `scaler` and `curves`, the two kinds of member,
and `blend`. `state` lists the arrays.
"""
