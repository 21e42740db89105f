"""Recognising other libraries' model files, which users pass where a checkpoint goes."""

import contextlib
import zipfile

from ten_chinese_env.support.files import StrPath

_WRAP = "wrap it in a class with act(observations, action_masks), and name that as module:Class"
_SB3 = (
    "is a Stable-Baselines3 archive, not a checkpoint, and its pickles are never opened; load it "
    f"with MaskablePPO.load, {_WRAP}; examples/sb3_maskable_ppo.py has such a class"
)
_PICKLE = (
    "is a pickle, as torch.save writes, and pickles are never opened; load the network yourself, "
    "wrap it in training.NetworkAgent(module), and name that as module:attribute"
)
_ONNX = f"is an ONNX model, not a checkpoint; load it with onnxruntime.InferenceSession, {_WRAP}"


def explain_foreign_file(path: StrPath) -> str | None:
    """What the file is and how to play it, as the rest of a sentence that starts with its name.

    Only its first bytes are read, and a zip archive's list of names.
    """
    with open(path, "rb") as file:
        start = file.read(9)
    if len(start) < 9 or start.endswith(b"\0\0{"):  # a safetensors header, after its length
        return None
    if start[0] == 0x80 and 2 <= start[1] <= 5:  # the opcode that gives a pickle's protocol
        return _PICKLE
    if start[0] == 0x08 and start[2] in b"\x12\x3a":  # protobuf: IR version, then producer or graph
        return _ONNX
    unreadable = (zipfile.BadZipFile, NotImplementedError, ValueError)
    with contextlib.suppress(*unreadable), zipfile.ZipFile(path) as archive:
        if "_stable_baselines3_version" in archive.namelist():
            return _SB3
        if any(name.endswith("/data.pkl") for name in archive.namelist()):
            return _PICKLE
    return None
