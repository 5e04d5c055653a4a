"""A model's record and stream, as both `intake` and `owner` use them. Start at `journal`."""
