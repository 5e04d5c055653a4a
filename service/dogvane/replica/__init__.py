"""What any replica does for any model, whether it owns the model or not.

Start with `replica`, which joins the parts and is all that the routes see. `model_copies` finds a
model to predict from, and `updates` follows the states that owners publish.
"""
