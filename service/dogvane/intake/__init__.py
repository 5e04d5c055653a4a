"""The one way in for samples and for rows to predict: decode, enrich, check, then append or score.

Start with `pipeline`, which decodes both and appends samples. `predictions` scores. Small requests
that arrive together share the later steps: `merger` groups those for one model, `pool` those for
different models, and `labels` those with late labels. Plain stream entries are decoded and checked
by the same functions, when the model's owner reads them (`owner.fold`).
"""
