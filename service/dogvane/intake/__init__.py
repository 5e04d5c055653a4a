"""The one way in for samples and for rows to predict: decode, check, then append or score."""
