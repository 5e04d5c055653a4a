"""The rules `standard` and `normalized`. Start with `update`, which has their formula."""
