"""Brings the attributes of an estimator that was pickled in formats 1 to 3 to today's."""

from typing import Any

from tfnpca._saving.legacy.migration import with_auto_flow, without_paths

State = dict[str, Any]


def upgrade_state(state: State) -> State:
    """A pickled estimator's attributes under today's names. Today's pass as they are.

    The model's description and arrays are left to `migration.upgrade`.
    """
    state = dict(state)
    if "_origin" in state:
        data_info = dict(state.pop("_origin"))
        if data_info.get("source"):
            data_info["source"] = without_paths(data_info["source"])
        state["_data_info"] = data_info
    if "_record" in state:
        summary = state.pop("_record")  # an object in formats 1 and 2
        state["_summary"] = summary if isinstance(summary, dict) else vars(summary)
        description = state["_model"][0]
        if "format_version" not in description:
            state = with_auto_flow(state)
    return state
