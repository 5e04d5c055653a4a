"""What any replica does for any model, whether it owns it or not."""
