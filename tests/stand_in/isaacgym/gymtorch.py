import weakref

import torch

from isaacgym import gymapi, insist


def wrap_tensor(tensor):
    insist(not tensor.wrapped, "wrap each tensor once")
    tensor.wrapped = True
    return torch.from_numpy(tensor.array)


def unwrap_tensor(tensor):
    """Describe a torch tensor for a setter. Like the real one, it does not keep it alive."""
    insist(tensor.is_contiguous(), "Input tensor must be contiguous")
    owner = weakref.ref(tensor if tensor._base is None else tensor._base)
    layout = (tensor.shape, tensor.stride(), tensor.storage_offset())

    def read():
        insist(owner() is not None, "a tensor given to a setter was freed before `simulate`")
        return owner().as_strided(*layout).numpy()

    return gymapi.Tensor(read=read)
