"""Reads users' files, and tables in request bodies, into batches. Start with `reader`.

`source` opens a file and tells its format. `delimited` (with `header`), `json_objects` and
`arrow_table` cut it into `chunks` of cells. `table` turns those into batches: `roles` says which
column is which, and `columns` decides what each one holds. JSON samples and nested events go
through `json_samples` instead. `predictions` writes CSV.
"""
