"""safetensors files with versioned, checked metadata: all tensors are saved through here."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import safetensors
import safetensors.torch
import torch
from torch.nn.parameter import is_lazy

from ten_chinese_env.support.files import StrPath, write_atomically
from training.validation import first_problem

MAX_METADATA_CHARACTERS = 1 << 20

# Checkpoints and critics have no checksum, so that users may edit their tensors.
_FORMATS_WITH_CHECKSUM = {"chinese-ten resume state"}
_CHECKSUM = re.compile(r'"sha256:([0-9a-f]{64})"')
_BLANK_CHECKSUM = "0" * 64  # stands in the checksum's place while the file is hashed

Header = TypeVar("Header", bound="FileHeader")


class FileHeader(pydantic.BaseModel):
    """A file's metadata. Each field is one entry, in JSON; a subclass gives the defaults."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False)

    format: str
    format_version: int


def write_tensors(path: StrPath, tensors: Mapping[str, torch.Tensor], header: FileHeader) -> None:
    metadata = {key: json.dumps(value) for key, value in header.model_dump(mode="json").items()}
    copies = {name: _own_copy(tensor) for name, tensor in tensors.items()}
    if header.format in _FORMATS_WITH_CHECKSUM:
        content = _with_checksum(copies, metadata)
    else:
        content = safetensors.torch.save(copies, metadata)
    write_atomically(path, content)


def read_header(path: StrPath, kind: type[Header]) -> Header:
    name, newest = (kind.model_fields[key].default for key in ("format", "format_version"))
    with _open(path) as file:
        metadata = file.metadata() or {}
    if metadata.get("format") != json.dumps(name):
        ours = re.fullmatch(r'"(chinese-ten [a-z ]{1,40})"', metadata.get("format", ""))
        found = f"a {ours[1]}" if ours else "from another program"
        raise ValueError(f"{path} is not a {name}: it is {found}")
    if sum(map(len, metadata.values())) > MAX_METADATA_CHARACTERS:
        raise ValueError(f"{path} has more than {MAX_METADATA_CHARACTERS} characters of metadata")
    try:
        entries = {
            key: json.loads(text) for key, text in metadata.items() if key in kind.model_fields
        }
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} has damaged metadata: {error}") from error
    version = entries.get("format_version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} has damaged metadata: its format_version is {version!r:.40}")
    if version > newest:
        raise ValueError(
            f"{path} is from a newer release: its format is version {version}, "
            f"and this release reads up to {newest}"
        )
    if name in _FORMATS_WITH_CHECKSUM:
        _verify_checksum(path, metadata)
    try:
        return kind.model_validate(entries)
    except pydantic.ValidationError as error:
        raise ValueError(f"{path} has damaged metadata: {first_problem(error)}") from error


def read_tensors(path: StrPath) -> dict[str, torch.Tensor]:
    """Copies of the tensors, so that the file may be replaced while they are in use."""
    with _open(path) as file:
        return {name: file.get_tensor(name).clone() for name in list(file.keys())}


def check_weights(path: StrPath, module: torch.nn.Module, tensors: Mapping[str, Any]) -> None:
    """Refuse weights that do not fit `module`, which may be on the meta device."""
    check_storable(module)
    wanted = module.state_dict()
    for name in sorted(wanted.keys() | tensors.keys()):
        if name in wanted and name in tensors and (is_lazy(wanted[name]) or _is_extra_state(name)):
            continue  # the module takes this one's shape from the file
        found, needed = (list(t[name].shape) if name in t else "missing" for t in (tensors, wanted))
        if found != needed:
            raise ValueError(
                f"{path} does not fit a {type(module).__name__}: "
                f"{name!r:.60} is {found} in the file and {needed} in the network"
            )
        if tensors[name].is_floating_point() != wanted[name].is_floating_point():
            raise ValueError(f"{path} is damaged: {name!r} is of type {tensors[name].dtype}")
    if damaged := first_not_finite(module, tensors):
        raise ValueError(f"{path} is damaged: {damaged!r} holds numbers that are not finite")


def assign_weights(path: StrPath, module: torch.nn.Module, tensors: Mapping[str, Any]) -> None:
    """Check a file's tensors, and make them the float32 weights of a module on the meta device."""
    check_weights(path, module, tensors)
    module.load_state_dict({name: each.float() for name, each in tensors.items()}, assign=True)


def check_storable(module: torch.nn.Module) -> None:
    """Refuse a module whose `state_dict` a safetensors file cannot hold."""
    for name, state in module.state_dict().items():
        if is_lazy(state) or getattr(state, "is_meta", False):
            continue
        try:
            safetensors.torch.save({name: _own_copy(state)})
        except (AttributeError, KeyError, RuntimeError, ValueError) as error:
            kind = (
                f"{state.layout} {state.dtype}" if torch.is_tensor(state) else type(state).__name__
            )
            raise ValueError(
                f"{type(module).__name__}'s {name!r} is a {kind}, which a checkpoint cannot hold; "
                "keep that state in dense tensors, such as buffers"
            ) from error


def first_not_finite(module: torch.nn.Module, tensors: Mapping[str, Any]) -> str | None:
    """The name of a tensor of `module` that holds NaN, or of a weight that holds infinity."""
    buffers = dict(module.named_buffers(remove_duplicate=False))
    for name in sorted(tensors):
        numbers = tensors[name] if tensors[name].itemsize > 1 else tensors[name].float()
        may_be_infinite = name in buffers or _is_extra_state(name)  # as an attention mask is
        if (numbers.isnan() if may_be_infinite else ~numbers.isfinite()).any():
            return name
    return None


def _is_extra_state(name: str) -> bool:
    """Whether an entry of a `state_dict` comes from a module's `get_extra_state`."""
    return name.rpartition(".")[2] == "_extra_state"


def _own_copy(tensor: torch.Tensor) -> torch.Tensor:
    """safetensors refuses tensors that share memory, as tied weights do."""
    return tensor.detach().cpu().contiguous().clone()


def _with_checksum(tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> bytes:
    """A file whose `checksum` entry covers every byte, the metadata's included."""
    blank = f"sha256:{_BLANK_CHECKSUM}"
    content = safetensors.torch.save(tensors, metadata | {"checksum": json.dumps(blank)})
    checksum = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return content.replace(blank.encode(), checksum.encode(), 1)


def _verify_checksum(path: StrPath, metadata: dict[str, str]) -> None:
    # The entry is found by the form of its value, because its name may be what is damaged.
    found = next(filter(None, map(_CHECKSUM.fullmatch, metadata.values())), None)
    if found is None and "checksum" not in metadata:
        return  # the file is older than checksums
    if found:
        content = Path(path).read_bytes().replace(found[1].encode(), _BLANK_CHECKSUM.encode(), 1)
        if hashlib.sha256(content).hexdigest() == found[1]:
            return
    raise ValueError(f"{path} is damaged: its contents do not match its checksum")


def _open(path: StrPath) -> Any:
    Path(path).open("rb").close()  # for an ordinary OSError that names the file
    try:
        return safetensors.safe_open(str(path), "pt")
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"{path} is cut off, or is not a safetensors file ({error}); pickles are never opened. "
            "To play another library's model, load it yourself, wrap it in training.NetworkAgent "
            "or in a class with act(observations, action_masks), and name that as module:attribute"
        ) from error
