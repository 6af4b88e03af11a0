"""What training borrows from public models. These downloads are the product's only network use."""

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors.torch import load_file

from models.errors import RiceleafError
from models.networks import Network


def download(repository: str) -> str:
    """The path of a model's weights. Once they are cached, nothing is contacted."""
    try:
        try:
            return hf_hub_download(repository, "model.safetensors", local_files_only=True)
        except LocalEntryNotFoundError:
            return hf_hub_download(repository, "model.safetensors")
    except OSError as error:
        raise RiceleafError(
            f"{repository} could not be downloaded from huggingface.co ({type(error).__name__}). "
            "Check the connection, or point HF_HOME at a cache that holds it."
        ) from error


def load_starting_weights(network: Network, repository: str) -> set[str]:
    """Loads all but the classifier, and returns the names of what it loaded."""
    weights = {
        name: tensor
        for name, tensor in load_file(download(repository)).items()
        if name.startswith("features.")
    }
    if unused := network.load_state_dict(weights, strict=False).unexpected_keys:
        raise RiceleafError(f"{repository} does not fit this architecture: it has {unused[0]}.")
    return set(weights)
