"""`deploy/` for a local model that was tuned under a server's preset."""

from dataclasses import asdict

from decoding import Settings, resolve
from sweeps.backends.base import Deployment, TunedCell, no_script
from sweeps.backends.server.request_script import deploy_request
from sweeps.backends.server.settings import FILTERS, PENALTIES, server_fields
from sweeps.display import spelled

_SENT = ("strategy", "temperature", *FILTERS, *PENALTIES, "stop_at")
# The request is for one output, and `max_tokens` has a caveat of its own.
_LEFT_ASIDE = ("n_best", "sampling_seed", "max_len", "max_len_ratio", "max_len_extra")
_VLLM_MOST_PENALTY = 2


def express_as_request(search: Settings, cell: TunedCell) -> Deployment:
    server, model = cell.settings["preset"], cell.models[0].get("framing", {})
    if model.get("kind") != "huggingface" or model["has_encoder"]:
        return no_script(f"a request to {server} needs a language model from Hugging Face.")
    drawn = search.searched()
    if lost := _inexpressible(drawn, server):
        return no_script(f"{server} has no setting for {' or '.join(lost)}.")
    fields = server_fields(drawn, server)
    if server == "vllm":  # or a chat template's BOS would be doubled
        fields["add_special_tokens"] = bool(model["before"])
    difference = "draws its own samples" if search.draws else "rounds in its own way"
    caveats = [f"Deployed outputs can differ: {server} {difference}."]
    if search.max_len is None:
        caveats.append("The request has no length limit. For one, tune with max_len.")
    return deploy_request(fields, search, cell, " ".join(caveats))


def _inexpressible(search: Settings, server: str) -> list[str]:
    """The settings in which the server's nearest search differs, as `key=value`."""
    given = {key: getattr(search, key) for key in (*_SENT, *_LEFT_ASIDE)}
    if server == "vllm":
        given["min_len"] = search.min_len
        for key in "presence_penalty", "frequency_penalty":
            given[key] = min(max(given[key], -_VLLM_MOST_PENALTY), _VLLM_MOST_PENALTY)
    elif search.repeat_window:
        given["repeat_window"] = search.repeat_window
    nearest = asdict(resolve(server, **given).searched())
    return [f"{k}={spelled(value)}" for k, value in asdict(search).items() if nearest[k] != value]
