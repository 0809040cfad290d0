"""Brings the attributes of an estimator that was pickled in formats 1 to 3 to today's."""

from typing import Any, TypeAlias

from tfnpca._saving.legacy.migration import with_auto_flow, without_paths

State: TypeAlias = dict[str, Any]  # an estimator's attributes by name, as a pickle holds them

_EMPTY_CACHES = ("_variables", "_flows", "_networks")  # which held TensorFlow's objects


def upgrade_state(state: State) -> State:
    """A copy of a pickled estimator's attributes, under today's names. Today's stay as they are.

    The model's description and arrays are left to `migration.upgrade`.
    """
    state = {name: value for name, value in state.items() if name not in _EMPTY_CACHES}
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
