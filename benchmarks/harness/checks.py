"""A figure counts only if the work behind it was done. These raise even under `python -O`."""


class Unsound(Exception):
    """The run did not do what it was timed for."""


def require(holds, complaint):
    if not holds:
        raise Unsound(complaint)


def require_count(who, learned, sent):
    require(learned == sent, f"{who} learned {learned:,.0f} samples of the {sent:,} sent")


def require_learned(state, sent):
    """That a state shows every sample once, and that no costly part of learning was off."""
    require_count(state.get("name", "the model"), state["samples"], sent)
    require(not state["rejected"], f"{state['rejected']} entries were set aside")
    require(state["error"]["rolling"] is not None, "the rolling metrics are off")
    require(state["settings"]["drift_sensitivity"] > 0, "drift detection is off")
