"""The one way in for samples and for rows to predict: decode, check, then append or score.

Start with `pipeline`, which decodes both and appends samples. `predictions` scores. Small requests
that arrive together share the later steps: `merger` groups those for one model, and `pool` those
for different models. Plain stream entries are decoded and checked by the same functions, when the
model's owner reads them (`journal.fold`).
"""
